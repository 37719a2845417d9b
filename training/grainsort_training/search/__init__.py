"""Finding the weights of one network: the kernel, the genetic algorithm and the polish."""
