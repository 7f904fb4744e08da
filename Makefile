# A thin front for CMake. docs/developing.md describes the targets.
BUILD ?= build
VENV ?= .venv
CPUS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
COVERAGE_BUILD ?= build-coverage
PYTEST = TRAINCAST_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python -m pytest -q
# A worker for each core, with one thread. A file's tests stay on one worker, so that its fixtures are made once.
PARALLEL_PYTEST = OMP_NUM_THREADS=1 $(PYTEST) --numprocesses $(CPUS) --dist loadfile

.PHONY: all demo test test-build test-reference test-frameworks test-system coverage bench calibration gpu-pack install clean

all:
	@scripts/setup
	@cmake -S . -B $(BUILD) -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD) --parallel $(CPUS) -- --no-print-directory -s

demo: all
	@scripts/demo $(BUILD)/traincast

test-build:
	@scripts/setup test
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DTRAINCAST_TESTS=ON $(CMAKE_FLAGS)"

# $(VENV)/NAME.installed stands for the packages of requirements/NAME.txt.
$(VENV)/%.installed: requirements/%.txt
	test -x $(VENV)/bin/python || python3 -m venv $(VENV)
	$(VENV)/bin/python -m pip install -q -r $<
	touch $@

test: test-build
	@$(MAKE) --no-print-directory -s $(VENV)/test.installed
	cd $(BUILD) && ctest --output-on-failure --parallel $(CPUS)
	$(PARALLEL_PYTEST) tests/cli

test-reference: test-build $(VENV)/test.installed $(VENV)/frameworks.installed
	$(PARALLEL_PYTEST) tests/reference

test-frameworks: test-build $(VENV)/test.installed $(VENV)/frameworks.installed
	$(PARALLEL_PYTEST) tests/frameworks

# One at a time: jobs under Slurm must keep the pace of their pilot.
test-system: test-build $(VENV)/test.installed $(VENV)/frameworks.installed
	$(PYTEST) tests/system

coverage:
	@scripts/install-packages gcovr
	@[ ! -d $(COVERAGE_BUILD) ] || find $(COVERAGE_BUILD) -name '*.gcda' -delete
	@$(MAKE) --no-print-directory test BUILD=$(COVERAGE_BUILD) CMAKE_FLAGS="-DTRAINCAST_COVERAGE=ON $(CMAKE_FLAGS)"
	gcovr $(COVERAGE_BUILD) --filter src/ --gcov-ignore-parse-errors --print-summary --fail-under-line 90 \
	    --output $(COVERAGE_BUILD)/lines.txt

bench: all $(VENV)/frameworks.installed
	@status=0; for benchmark in benchmarks/bench_*.py; do \
	    TRAINCAST_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python $$benchmark || status=1; done; exit $$status

RECORDS ?= ../shared/data/measurements
calibration: all
	$(BUILD)/traincast refit $(RECORDS) --output data/calibration.json

gpu-pack: all
	@scripts/install-packages patchelf
	scripts/pack-gpu-records $(BUILD) gpu-pack

install: all
	cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf $(BUILD)
