# make lint [FILES="..."]: formatting, static analysis and the direction of includes. ruff and mypy come from PATH.
FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
LINT_C = $(filter %.c %.h %.cpp %.cu %.cuh,$(FILES))
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_SHELL = $(filter %.sh %.bash .ci/run,$(FILES))
# The files that call NVIDIA's libraries or MPI can be analysed only where those are installed.
LINT_SKIPPED := $(sort $(filter $(if $(call cuda_found,nvcc),,$(CUDA_LIBRARY_USERS)) $(if $(call cuda_found,nccl),,%/nccl.c) \
	$(if $(HAS_MPI),,cluster/%.c),$(FILES)))
$(if $(LINT_SKIPPED),$(info Not analysing $(LINT_SKIPPED), for lack of their libraries))
LINT_TIDY := $(addprefix tidy/,$(filter-out $(LINT_SKIPPED),$(filter %.c,$(FILES))))

.PHONY: lint-format lint-python lint-shell $(LINT_TIDY)
lint: lint-format lint-python lint-shell $(LINT_TIDY)

lint-format:
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C) && scripts/check_includes.sh $(LINT_C))

lint-python:
	@$(if $(LINT_PYTHON),ruff check -q $(LINT_PYTHON) && ruff format -q --diff $(LINT_PYTHON) && mypy $(LINT_PYTHON))

lint-shell:
	@$(if $(LINT_SHELL),shellcheck --external-sources $(LINT_SHELL))

# The vector kernels are written once for all instruction sets, so one set is enough to analyse them. This is the
# one for which clang 14 also knows _Float16.
TIDY_FLAGS := $(if $(filter x86_64,$(shell uname -m)),-march=sapphirerapids)
tidy/tests/%: TIDY_FLAGS += -include tests/support/analysis.h -Itests/cuda
tidy/cluster/%: TIDY_FLAGS += $(MPI_INCLUDES)
tidy/nn/backend/cuda/no_nccl.c: TIDY_FLAGS += -Itests/cuda
tidy/examples/%: TIDY_FLAGS += -Iinclude
$(SHIM_C:%=tidy/%): TIDY_FLAGS += -Itests/cuda
$(CUDA_LIBRARY_USERS:%=tidy/%): TIDY_FLAGS += $(addprefix -isystem ,$(CUDA_INCLUDES))

$(LINT_TIDY): tidy/%:
	@clang-tidy --quiet $* -- $(PREPROCESS) -fopenmp -fno-caret-diagnostics $(TIDY_FLAGS)
