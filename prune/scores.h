// How much each BN channel matters. Scores have the layout of the model's values, each in its gamma's place, and the
// caller frees them.
#pragma once
#include "nn/model.h"

typedef enum { SCORE_AUTO, SCORE_GAMMA, SCORE_MAGNITUDE, SCORE_TAYLOR, SCORE_SHARE, SCORE_KIND_COUNT } ScoreKind;
extern const char *const score_words[SCORE_KIND_COUNT];

// |gamma|.
float *scores_of_gamma(const Model *model);

// The length of the channel's filter once BN is folded into it, against the mean of its layer's.
float *scores_of_magnitude(const Model *model);

// The channel's share of the variance of the heads' outputs, as the weights and the BN statistics tell it.
float *scores_of_share(const Model *model);

// Adds one batch's first-order Taylor score: the square of the change in the loss if gamma and beta became zero.
void scores_add_taylor(const Model *model, const float *gradients, float *scores);
