"""evosax and PyGAD on the task in the .npz file given. Prints seconds a generation, as JSON."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pygad
from evosax.algorithms import SimpleGA

POPULATION, HIDDEN, GENES = 100, 15, 121

task = np.load(sys.argv[1])
columns = np.ascontiguousarray(task["inputs"].T)  # Grains along the columns.
sides = np.where(task["wanted"], 1, -1).astype(np.float32)
founders = 0.2 * np.random.default_rng(0).standard_normal((POPULATION, GENES), np.float32)


def errors(xp, genes):
    """Grains on the wrong side: the cheapest fitness there is."""
    layers = genes[:-1].reshape(-1, HIDDEN)
    hidden = xp.tanh(layers[:-2].T @ columns - layers[-2][:, None])
    return ((layers[-1] @ hidden - genes[-1]) * sides < 0).mean()


def evosax(generations, batch_size):
    search = SimpleGA(population_size=POPULATION, solution=jnp.zeros(GENES))
    settings = search.default_params

    def fitness(population):
        return jax.lax.map(lambda genes: errors(jnp, genes), population, batch_size=batch_size)

    def step(state, key):
        ask, tell = jax.random.split(key)
        population, state = search.ask(ask, state, settings)
        return search.tell(tell, population, fitness(population), state, settings)[0], None

    @jax.jit
    def run(key):
        state = search.init(key, founders, fitness(founders), settings)
        return jax.lax.scan(step, state, jax.random.split(key, generations))[0].best_fitness

    run(jax.random.key(0)).block_until_ready()
    start = time.perf_counter()
    run(jax.random.key(1)).block_until_ready()
    return (time.perf_counter() - start) / generations


def pygad_(generations):
    search = pygad.GA(
        num_generations=generations,
        num_parents_mating=POPULATION // 2,
        initial_population=founders,
        gene_type=np.float32,
        fitness_func=lambda _, genes, __: -float(errors(np, genes.astype(np.float32))),
        suppress_warnings=True,
    )
    start = time.perf_counter()
    search.run()
    return (time.perf_counter() - start) / (generations + 1)  # It scores the last children too.


best = min(evosax(120, batch_size) for batch_size in (None, 2, 10))
print(json.dumps({"evosax": best, "PyGAD": pygad_(15)}))
