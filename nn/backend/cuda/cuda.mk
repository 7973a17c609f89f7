# The CUDA back end is a plug-in, so that the program starts where NVIDIA's libraries are missing. CUDA=0 leaves it out.
CUDA ?= 0
NVCC ?= $(shell command -v nvcc)
CUDA_ROOT := $(patsubst %/bin/nvcc,%,$(realpath $(NVCC)))
CUDA_INCLUDES := $(CUDA_ROOT)/include
CUDA_FOLDERS := $(CUDA_ROOT)/lib64
# Code for 8.0 also runs on 8.6 and 8.9, and the driver compiles the last one's PTX for later cards.
CUDA_GENERATIONS ?= 75 80 90 100 120

CUDA_SOURCES := $(wildcard nn/backend/cuda/*.c) base/error.c base/files.c base/memory.c base/text.c nn/graph/tensor.c
CUDA_LIBRARY_USERS := $(addprefix nn/backend/cuda/,cublas.c cudnn.c handles.c)
CUDA_KERNELS := $(wildcard nn/backend/cuda/kernels/*.cu)
CUDA_OBJECTS := $(CUDA_SOURCES:%.c=$(BUILD)/plugin/%.o) $(CUDA_KERNELS:%.cu=$(BUILD)/plugin/%.o)
PLUGIN_FLAGS := -fPIC -fvisibility=hidden
NVCC_FLAGS := -std=c++17 -O3 -lineinfo -I. $(addprefix -isystem ,$(CUDA_INCLUDES)) -Werror all-warnings \
	$(addprefix -Xcompiler ,$(PLUGIN_FLAGS) -Wall -Wextra -Werror) \
	$(foreach code,$(CUDA_GENERATIONS),-gencode arch=compute_$(code),code=sm_$(code)) \
	$(foreach code,$(lastword $(CUDA_GENERATIONS)),-gencode arch=compute_$(code),code=compute_$(code))

PLUGIN := $(if $(and $(NVCC),$(filter 1,$(CUDA))),$(BUILD)/espalier-cuda.so)

$(BUILD)/plugin/%.o: %.c
	@mkdir -p $(@D)
	@echo "compile $< (plug-in)"
	$(COMPILE) $(PLUGIN_FLAGS) $(addprefix -isystem ,$(CUDA_INCLUDES)) -c $< -o $@

$(BUILD)/plugin/%.o: %.cu
	@mkdir -p $(@D)
	@echo "compile $<"
	$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/espalier-cuda.so: $(CUDA_OBJECTS)
	@echo "link $@"
	$(CXX) -shared $^ $(foreach folder,$(CUDA_FOLDERS),-L$(folder) -Xlinker -rpath=$(folder)) -Wl,--no-undefined \
		-l:libcudnn.so.9 -l:libcublasLt.so.13 -lcudart_static -ldl -lrt -pthread -o $@
