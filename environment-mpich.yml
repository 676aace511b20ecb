# The other MPI that Stint is tested with, beside environment.yml: ./dev test --mpich
name: stint-mpich
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mpich=4.3.2
