/* Metropolis-Hastings steps of a batch of chains. A weight is the target's density over the flow's.
 *
 * The first three moves leave the flow's density invariant, and so go by the ratio of the weights. The moves along one
 * axis have no pull towards the flow's mass, and so reach and leave places that it has missed.
 */
#pragma once
#include "transport.h"
#include "xoshiro.h"

#define SHORTEST 0.1 /* steps are spread evenly in their logarithm, between these times their `size` */
#define LONGEST 3.0

INLINE double uniform(uint64_t *random) { return (double)(int64_t)(NEXT_BITS(random) >> 11 | 1) * 0x1p-53; }
INLINE int64_t one_of(uint64_t *random, int64_t count) { return (int64_t)(uniform(random) * (double)count); }

/* By Marsaglia's polar method. */
static void draw_normal(uint64_t *random, double *to, int64_t count) {
  for (int64_t i = 0; i < count;) {
    const double a = 2 * uniform(random) - 1, b = 2 * uniform(random) - 1, square = a * a + b * b;
    if (square >= 1) continue;
    const double factor = sqrt(-2 * log(square) / square);
    to[i++] = a * factor;
    if (i < count) to[i++] = b * factor;
  }
}

/* Fills in a chain's proposed image, or for UQSA_AXIS its point, and returns the Hastings term. */
static double displace(const uqsa_chains *chains, int64_t chain, int32_t move) {
  const int64_t p = chains->flow->size;
  uint64_t *random = chains->random + 4 * chain;
  const double size = chains->sizes[move] * SHORTEST * pow(LONGEST / SHORTEST, uniform(random));
  const double *from = (move == UQSA_AXIS ? chains->now.x : chains->now.z) + chain * p;
  double *to = (move == UQSA_AXIS ? chains->proposed.x : chains->proposed.z) + chain * p, noise;
  if (move == UQSA_INDEPENDENT || move == UQSA_CRANK_NICOLSON) {
    draw_normal(random, to, p);
    if (move == UQSA_CRANK_NICOLSON && size < 1)
      for (int64_t i = 0; i < p; i++) to[i] = sqrt(1 - size * size) * from[i] + size * to[i];
    return 0;
  }
  memcpy(to, from, (size_t)p * sizeof(double));
  const int64_t axis = one_of(random, p), i = chains->flow->order[axis];
  if (move == UQSA_BLOCK) {
    for (int64_t j = 0; j < p; j++)
      if (j == i || uniform(random) < size) draw_normal(random, to + j, 1);
    return 0;
  }
  draw_normal(random, &noise, 1);
  to[i] += size * noise * (move == UQSA_AXIS ? chains->flow->scale[axis] : 1);
  return move == UQSA_AXIS ? 0 : (from[i] * from[i] - to[i] * to[i]) / 2;
}

int32_t uqsa_propose(uqsa_chains *chains, int32_t move) {
  const uqsa_states *there = &chains->proposed;
  for (int64_t c = 0; c < chains->n; c++) chains->hastings[c] = displace(chains, c, move);
  if (move == UQSA_AXIS) return uqsa_transport(chains->flow, chains->n, there->x, there->z, there->log_q, 0);
  return uqsa_transport(chains->flow, chains->n, there->z, there->x, there->log_q, 1);
}

void uqsa_accept(uqsa_chains *chains, int32_t move) {
  const uqsa_flow *flow = chains->flow;
  const uqsa_states *here = &chains->now, *there = &chains->proposed;
  const int64_t p = flow->size;
  for (int64_t c = 0; c < chains->n; c++) {
    const double density = here->log_factors[2 * c] + here->log_factors[2 * c + 1];
    double gain = there->log_factors[2 * c] + there->log_factors[2 * c + 1] - density + chains->hastings[c];
    /* Where the flow has no density this is NaN, so only UQSA_AXIS goes there or leaves. */
    if (move != UQSA_AXIS) gain += here->log_q[c] - there->log_q[c];
    chains->tallies[move]++;
    if (!(log(uniform(chains->random + 4 * c)) < gain)) continue;
    chains->tallies[UQSA_MOVES + move]++;
    if (!(density - here->log_q[c] < chains->stuck))
      for (int64_t i = 0; i < p; i++) {
        const double jump = (there->x[c * p + flow->order[i]] - here->x[c * p + flow->order[i]]) / flow->scale[i];
        chains->tallies[2 * UQSA_MOVES + move] += jump * jump;
      }
    memcpy(here->x + c * p, there->x + c * p, (size_t)p * sizeof(double));
    memcpy(here->z + c * p, there->z + c * p, (size_t)p * sizeof(double));
    memcpy(here->log_factors + 2 * c, there->log_factors + 2 * c, 2 * sizeof(double));
    here->log_q[c] = there->log_q[c];
  }
}
