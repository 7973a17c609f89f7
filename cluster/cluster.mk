# Open MPI is a plug-in, so that the program neither needs it nor spends time on loading it.
# Settings: MPI=0 (leave it out).
MPI ?= 1

HAS_MPI := $(and $(filter-out 0,$(MPI)),$(shell $(PKG_CONFIG) --exists ompi-c && echo yes))
MPI_INCLUDES := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ompi-c 2>/dev/null))
MPI_PLUGIN := $(if $(HAS_MPI),$(BUILD)/espalier-mpi.so,no-mpi)

.PHONY: no-mpi
no-mpi:
	@echo "Building without MPI: $(if $(filter 0,$(MPI)),MPI=0,Open MPI was not found; on Debian it is libopenmpi-dev)" >&2
	@rm -f $(BUILD)/espalier-mpi.so

$(BUILD)/espalier-mpi.so: cluster/mpi.c $(BUILD)/compile.settings
	@echo "link $@"
	$(COMPILE) $(MPI_INCLUDES) -shared $< $(shell $(PKG_CONFIG) --libs ompi-c) \
		-Xlinker -rpath=$(shell $(PKG_CONFIG) --variable=libdir ompi-c) -o $@
