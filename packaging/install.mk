# make install, make uninstall and make deb.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

# `sudo make install` may not see the user's nvcc. It keeps the plug-in that `make` built, unless that is out of date.
BUILT_PLUGIN := $(if $(filter 0,$(CUDA)),,$(wildcard $(BUILD)/espalier-cuda.so))
PLUGIN_IS_FRESH = $(and $(BUILT_PLUGIN),$(if $(shell find base nn -type f -newer $(BUILT_PLUGIN)),,yes))
INSTALLED := $(BUILD)/espalier $(BUILD)/libespalier.a $(BUILD)/libespalier.so.0 $(MPI_PLUGIN) \
	$(if $(and $(CUDA_ABSENCE),$(PLUGIN_IS_FRESH)),,$(PLUGIN))

.PHONY: install uninstall deb
install uninstall deb: export BUILD := $(BUILD)
install uninstall deb: export VERSION := $(VERSION)
install uninstall deb: export LIBRARY_NEEDS := $(LIBRARY_NEEDS)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)

install: $(INSTALLED)
	packaging/install.sh install

uninstall:
	packaging/install.sh uninstall

deb: $(INSTALLED)
	packaging/deb.sh
