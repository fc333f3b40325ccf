/* The flow: each coordinate goes through its conditional distribution function, and on to a normal variable. */
#pragma once
#include <stdlib.h>

#include "conditional.h"

/* The logit of the normal distribution function is within 2% of z sqrt(KNEE + z^2/4). That has a closed inverse, and
 * any monotone function makes a valid flow. */
#define KNEE (8 / M_PI)
#define FARTHEST 25 /* of an image; beyond it, the odds would leave the doubles' range */

/* A tile of points on its way through the coordinates. */
typedef struct {
  Activations *nets;
  Row *inputs;
  double (*standard)[TILE];
  void *memory;
} Pass;

static int open_pass(Pass *pass, int64_t size, int64_t n_nets) {
  const size_t rows = (size_t)(2 * size + ABREAST), bytes = (size_t)n_nets * sizeof(Activations) + rows * sizeof(Row);
  char *memory = pass->memory = calloc(1, bytes + (size_t)size * sizeof(double[TILE]) + sizeof(Row));
  if (!memory) return 0;
  pass->nets = (Activations *)(memory + (-(uintptr_t)memory & (sizeof(Row) - 1)));
  pass->inputs = (Row *)(pass->nets + n_nets);
  pass->standard = (void *)(pass->inputs + rows);
  for (int n = 0; n < TILE; n++) pass->inputs[0][n] = 1;
  return 1;
}

/* The law of the residual of coordinate i, for the points from n on. Returns the line that it is taken from. */
static V condition(const uqsa_flow *flow, const Pass *pass, int i, int n, Row *out, Component *law) {
  V line = {0};
  for (int j = 0; j < i; j++) line += flow->lines[i * flow->size + j] * load(pass->standard[j] + n);
  read_law(law, out, n, (flow->lower[i] - line) / flow->spread[i], (flow->upper[i] - line) / flow->spread[i]);
  return line;
}

INLINE void pass_on(Pass *pass, int i, int n, V standard, V residual) {
  memcpy(pass->standard[i] + n, &standard, sizeof standard);
  narrow(pass->inputs[n_inputs(i)] + n, standard), narrow(pass->inputs[n_inputs(i) + 1] + n, residual);
}

int32_t uqsa_transport(const uqsa_flow *flow, int64_t count, const double *from, double *to, double *log_q, int32_t inverse) {
  const int64_t size = flow->size;
  Pass pass;
  if (!open_pass(&pass, size, 1)) return 0;
  for (int64_t first = 0; first < count; first += TILE) {
    const int used = count - first < TILE ? (int)(count - first) : TILE;
    V sums[TILE / LANES] = {{0}};
    for (int i = 0; i < size; i++) {
      const double centre = flow->centre[i], scale = flow->scale[i], spread = flow->spread[i];
      activate(flow, i, pass.inputs, pass.nets);
      for (int n = 0; n < used; n += LANES) {
        Component law[UQSA_COMPONENTS];
        const V line = condition(flow, &pass, i, n, pass.nets->out, law);
        V given = {0}, standard, residual, z, slope;
        EACH_LANE(l) given[l] = from[(first + (n + l < used ? n + l : 0)) * size + flow->order[i]];
        if (inverse) {
          z = given, residual = quantile(law, z * root(KNEE + z * z / 4), &slope);
          standard = line + spread * residual;
        } else {
          standard = (given - centre) / scale, residual = (standard - line) / spread;
          const V odds = log_odds(law, residual, &slope);
          z = odds * root(2 / (root(KNEE * KNEE + odds * odds) + KNEE));
        }
        pass_on(&pass, i, n, standard, residual);
        slope *= root(KNEE + z * z / 4) / ((KNEE + z * z / 2) * (spread * scale * sqrt(2 * M_PI)));
        sums[n / LANES] += pick(absolute(z) < FARTHEST, logarithm(slope) - z * z / 2, splat(NAN));
        const V found = inverse ? centre + scale * standard : z;
        EACH_LANE(l) if (n + l < used) to[(first + n + l) * size + flow->order[i]] = found[l];
      }
    }
    memcpy(log_q + first, sums, (size_t)used * sizeof(double));
  }
  return free(pass.memory), 1;
}
