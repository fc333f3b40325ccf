/* Trains the flow by Adam (Kingma and Ba 2015).
 *
 * The target's density is known at every point, so the flow's log-density is regressed on it, with a free constant
 * `level` (the log-variance loss of Richter et al. 2020). The loss is Huber's, with the corners `below` and `above`.
 * A point where the flow was too high stops counting once the flow has fallen well under what it was there.
 */
#pragma once
#include "transport.h"

#define MOMENTUM 0.1f /* the shares of a new gradient in Adam's means, ... */
#define MEMORY 0.01f  /* ... and at least in its squares */

INLINE double pull_of(const uqsa_lesson *lesson, int64_t row, double log_q) {
  if (!isfinite(log_q)) return 0;
  if (!lesson->log_density) return 1;
  const double gap = lesson->log_density[row] - log_q - lesson->level;
  return gap > 0 ? fmin(gap, lesson->above) : fmax(gap, -lesson->below) * exp(fmin(log_q - lesson->log_q[row] + 1, 0));
}

/* Adds a tile's part of the gradient, and returns the sum of its points' pulls. */
static double learn(const uqsa_flow *flow, const uqsa_lesson *lesson, const int64_t *rows, Pass *pass, float *gradient) {
  V log_q[TILE / LANES] = {{0}};
  for (int i = 0; i < flow->size; i++) {
    Row *out = pass->nets[i].out;
    activate(flow, i, pass->inputs, pass->nets + i);
    for (int n = 0; n < TILE; n += LANES) {
      Component law[UQSA_COMPONENTS];
      V x = {0};
      EACH_LANE(l) x[l] = lesson->points[rows[n + l] * flow->size + flow->order[i]];
      const V standard = (x - flow->centre[i]) / flow->scale[i];
      const V residual = (standard - condition(flow, pass, i, n, out, law)) / flow->spread[i];
      log_q[n / LANES] += score(law, residual, out, n) - log(flow->spread[i] * flow->scale[i]);
      pass_on(pass, i, n, standard, residual);
    }
  }
  Row pulls;
  double sum = 0;
  for (int n = 0; n < TILE; n++) sum += pulls[n] = (float)pull_of(lesson, rows[n], log_q[n / LANES][n % LANES]);
  for (int i = 0; i < flow->size; i++) {
    EACH_OF(n, OUTPUTS) AT((float *)pass->nets[i].out + n) *= AT(pulls + n % TILE);
    backpropagate(flow, i, pass->inputs, pass->nets + i, gradient);
  }
  return sum;
}

static void ascend(const uqsa_flow *flow, uqsa_lesson *lesson, float *gradient, float rate) {
  const float memory = fmaxf(MEMORY, 1.f / (float)++lesson->age);
  for (int64_t k = 0; k < flow->starts[flow->size]; k += SINGLES) {
    Singles slope = AT(gradient + k), spread;
    slope = (Singles)((SingleMask)slope & (slope * slope < 1e30f)); /* and not NaN */
    const Singles mean = AT(lesson->means + k) += MOMENTUM * (slope + 1e-20f - AT(lesson->means + k)); /* never subnormal */
    const Singles square = AT(lesson->squares + k) += memory * (slope * slope + 1e-12f - AT(lesson->squares + k));
    for (int l = 0; l < SINGLES; l++) spread[l] = __builtin_sqrtf(square[l]);
    AT(flow->weights + k) += rate * mean / spread;
    AT(gradient + k) = (Singles){0};
  }
}

int32_t uqsa_train(const uqsa_flow *flow, uqsa_lesson *lesson) {
  Pass pass;
  float *gradient = calloc((size_t)flow->starts[flow->size], sizeof(float));
  if (!gradient || !open_pass(&pass, flow->size, flow->size)) return free(gradient), 0;
#ifdef __SSE__
  /* The slopes by far components are subnormal, which is slow. */
  const unsigned saved = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(saved | 0x8040);
#endif
  for (int64_t step = 0; step < lesson->n_steps; step++) {
    double pull = 0;
    for (int64_t first = 0; first < lesson->batch; first += TILE)
      pull += learn(flow, lesson, lesson->rows + step * lesson->batch + first, &pass, gradient);
    ascend(flow, lesson, gradient, (float)lesson->rates[step]);
    lesson->level += pull / (double)(2 * lesson->batch);
  }
#ifdef __SSE__
  __builtin_ia32_ldmxcsr(saved);
#endif
  return free(pass.memory), free(gradient), 1;
}
