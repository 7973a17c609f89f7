# The CUDA back end is a plug-in, so that the program starts where NVIDIA's libraries are missing.
# Settings: CUDA=0 (leave it out), CUDA_HOME or NVCC, and CUDA_GENERATIONS (such as 90, for a quicker build).
CUDA ?= 1

CUDA_FOUND :=
CUDA_ABSENCE := CUDA=0
ifneq ($(filter lint,$(GOALS))$(and $(filter-out 0,$(CUDA)),$(filter-out test sanitize test-arm clean uninstall,$(GOALS))),)
CUDA_FOUND := $(shell CUDA_HOME='$(CUDA_HOME)' scripts/find_cuda.sh $(NVCC))
CUDA_ABSENCE := $(if $(filter 0,$(CUDA)),CUDA=0,$(if $(filter 0,$(.SHELLSTATUS)),,$(CUDA_FOUND)))
endif
cuda_found = $(patsubst $(1)=%,%,$(filter $(1)=%,$(CUDA_FOUND)))
CUDA_INCLUDES := $(call cuda_found,include)

# Code for 8.0 also runs on 8.6 and 8.9, and the driver compiles the last one's PTX for later cards.
# Jetson Orin and Thor need code of their own.
JETSON := $(filter aarch64,$(shell uname -m))
CUDA_GENERATIONS ?= $(filter $(call cuda_found,generation),75 80 $(if $(JETSON),87) 90 100 $(if $(JETSON),110) 120)

CUDA_SOURCES := $(filter-out $(if $(call cuda_found,nccl),%/no_nccl.c,%/nccl.c),$(wildcard nn/backend/cuda/*.c)) \
	base/error.c base/files.c base/memory.c base/text.c nn/graph/tensor.c
CUDA_LIBRARY_USERS := $(addprefix nn/backend/cuda/,cublas.c cudnn.c handles.c nccl.c)
CUDA_KERNELS := $(wildcard nn/backend/cuda/kernels/*.cu)
CUDA_OBJECTS := $(CUDA_SOURCES:%.c=$(BUILD)/plugin/%.o) $(CUDA_KERNELS:%.cu=$(BUILD)/plugin/%.o)
PLUGIN_FLAGS := -fPIC -fvisibility=hidden
NVCC_FLAGS := -std=c++17 -O3 -lineinfo -I. $(addprefix -isystem ,$(CUDA_INCLUDES)) -Werror all-warnings \
	$(addprefix -Xcompiler ,$(PLUGIN_FLAGS) -Wall -Wextra -Werror) \
	$(foreach code,$(CUDA_GENERATIONS),-gencode arch=compute_$(code),code=sm_$(code)) \
	$(foreach code,$(lastword $(CUDA_GENERATIONS)),-gencode arch=compute_$(code),code=compute_$(code))
PLUGIN_LIBRARIES := $(foreach folder,$(call cuda_found,folder),-L$(folder) -Xlinker -rpath=$(folder)) \
	-l:libcudnn.so.9 -l:$(call cuda_found,cublas) -lcudart_static -ldl -lrt -pthread

PLUGIN := $(if $(CUDA_ABSENCE),no-plugin,$(BUILD)/espalier-cuda.so)

# One that is left from an earlier build might no longer fit the program.
.PHONY: no-plugin
no-plugin: export REASON := $(CUDA_ABSENCE)
no-plugin:
	@echo "Building without the CUDA plug-in: $$REASON" >&2
	@rm -f $(BUILD)/espalier-cuda.so

$(BUILD)/cuda.settings: export SETTINGS := $(CUDA_FOUND) $(NVCC_FLAGS) $(CUDA_OBJECTS) $(PLUGIN_LIBRARIES)

$(BUILD)/plugin/%.o: %.c $(BUILD)/compile.settings $(BUILD)/cuda.settings
	@mkdir -p $(@D)
	@echo "compile $< (plug-in)"
	$(COMPILE) $(PLUGIN_FLAGS) $(addprefix -isystem ,$(CUDA_INCLUDES)) -c $< -o $@

$(BUILD)/plugin/%.o: %.cu $(BUILD)/cuda.settings
	@mkdir -p $(@D)
	@echo "compile $<"
	$(call cuda_found,nvcc) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/espalier-cuda.so: $(CUDA_OBJECTS)
	@echo "link $@"
	$(CXX) -shared $^ -Wl,--no-undefined $(PLUGIN_LIBRARIES) -o $@
