# Builds the CUDA back end for the host, with tests/cuda/ in place of NVIDIA's headers and libraries.
SHIM_C := $(filter-out $(CUDA_LIBRARY_USERS) %/no_nccl.c,$(wildcard nn/backend/cuda/*.c)) tests/cuda/libraries.c
# The order matters: grid.cpp marks the start of the kernels' shared memory, and memory.cpp its end.
SHIM_CXX := tests/cuda/grid.cpp $(CUDA_KERNELS) tests/cuda/memory.cpp tests/cuda/streams.cpp
SHIM_OBJECTS := $(patsubst %,$(BUILD)/shim/%.o,$(SHIM_C) $(SHIM_CXX))

# A card faults on a misaligned access, so the host is made to. Shadow stacks would not let fibers switch.
SHIM_FLAGS := -std=c++17 -I. -Itests/cuda -Wall -Wextra -Werror -Wno-unknown-pragmas -fno-strict-aliasing \
	-fcf-protection=none $(if $(findstring -fsanitize,$(CFLAGS)),,-fsanitize=alignment -fsanitize-undefined-trap-on-error)

$(BUILD)/shim/%.c.o: %.c $(BUILD)/compile.settings
	@mkdir -p $(@D)
	@echo "compile $< for the host"
	$(COMPILE) -Itests/cuda -c $< -o $@

$(SHIM_CXX:%=$(BUILD)/shim/%.o): $(BUILD)/shim/%.o: % $(BUILD)/compile.settings tests/cuda/shim.mk
	@mkdir -p $(@D)
	@echo "compile $< for the host"
	$(CXX) $(SHIM_FLAGS) $(CFLAGS) -MMD -MP -x c++ -c $< -o $@

$(BUILD)/tests/test_cuda_host.o: private PREPROCESS += -Itests/cuda
$(BUILD)/tests/test_cuda_host: private LIBRARIES += -lstdc++
$(BUILD)/tests/test_cuda_host: $(SHIM_OBJECTS)
