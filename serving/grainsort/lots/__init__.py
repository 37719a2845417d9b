"""Counting grains into lots (`ledger`), keeping the counts (`journal`, `store`), and reading them
back (`archive`)."""
