// Devices and models for tests of the engine.
#pragma once
#include "jobs/selftest/network.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

// Fails the test with the error's message, and does not return, unless `ok`.
void require(bool ok, const Error *error);

// The reference back end with another one's limits, failing the test if a call breaks them. A fussy one is like CUDA:
// widths come in multiples of 8, and convolutions take no row stride, activation or int8.
Device *spy_open(bool fussy);

// What the latest engine on a spy compiled: one call for each node of its graph.
const Call *spied_calls(void);
Context spied_context(void);
View spied_view(const Engine *engine, int tensor);

// Of two classes, with values from selftest_scramble.
Model *scrambled_model(const char *text);

// The selftest's model, with widths as pruning might leave them.
Model *pruned_model(void);

// A seeded tangle of every kind of layer, with odd widths, dead ends and inputs that are read twice. Its stride is 4.
Model *tangled_model(int seed);

void freeze_layer(Model *model, const char *name);

// Fills `watched` with the output of every `step`th layer, and returns their count.
enum { MOST_WATCHED = 64 };
int watch_layers(const Model *model, int step, int *watched);
