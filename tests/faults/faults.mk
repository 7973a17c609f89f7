# The program itself, with tests/faults/wrappers.c between it and the calls that can be made to fail.
WRAPPED := open write fsync close rename unlink mkdir engine_run train variants_time report_write report_write_training

$(BUILD)/tests/faults/wrappers.o: $(BUILD)/compile.settings
$(BUILD)/tests/faulty: $(BUILD)/tests/faults/wrappers.o $(PROGRAM_OBJECTS) $(BUILD)/core.a
	$(CC) $(CFLAGS) $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIBRARIES) -o $@

$(BUILD)/tests/test_faults: | $(BUILD)/tests/faulty
