from grainsort.cli import main

main(prog_name="grainsort")
