# Everything that `make demo` and `make test` need, without root:
#   conda env create -f environment.yml && conda activate traincast && make demo
name: traincast
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cmake>=3.18
  - make
  - pkg-config
  - jansson>=2.14
  - zlib
  - sqlite
  - pcre2
  - yaml
  - libzip
  - libcurl
  - cmocka
  - python>=3.10
  - pip
