# The same lab from the same pins, with real Redis and PostgreSQL. Create it in the checkout:
#   micromamba create -f environment.yml
name: amnesia-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.16
  - pip
  - postgresql
  - redis-server
  # conda-forge's LangChain is older than the lessons.
  - pip:
      - --constraint constraints.txt
      - --editable .[test,lint]
