# make -f Makefile -f scripts/probe.mk build/probe
$(BUILD)/probe: $(BUILD)/scripts/probe.o $(BUILD)/core.a
	@$(CC) $(CFLAGS) $^ $(LIBRARIES) -o $@
