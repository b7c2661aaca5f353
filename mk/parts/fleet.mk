TEST_ALL_PACKAGES += openmpi-bin libopenmpi-dev python3-mpi4py pdsh iproute2
BENCH_PACKAGES += openmpi-bin libopenmpi-dev iproute2
LINT_PACKAGES += libopenmpi-dev
$(BUILD)/lint/fixtures/programs/ranks.c.ok: FIXTURE_LINT_FLAGS += $(shell mpicc -showme:compile)
EXTRA_LINT += lint-rank-fixtures

# The checker's Python need not have mpi4py.
.PHONY: lint-rank-fixtures
lint-rank-fixtures:
	mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/mypy fixtures/programs/ranks.py
