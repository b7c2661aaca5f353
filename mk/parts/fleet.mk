TEST_ALL_PACKAGES += openmpi-bin libopenmpi-dev python3-mpi4py pdsh iproute2
BENCH_PACKAGES += openmpi-bin libopenmpi-dev iproute2
LINT_PACKAGES += libopenmpi-dev
$(BUILD)/lint/fixtures/programs/ranks.c.ok: FIXTURE_LINT_FLAGS += $(shell mpicc -showme:compile)
