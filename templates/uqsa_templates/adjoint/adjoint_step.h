/* The transpose of the derivative of a Rosenbrock step, last stage first:
 *
 *   (M/(h GAMMA) - J)' u_i = b_i a + sum_j A_ji v_j + M sum_j C_ji u_j / h,     v_i = f'(stage i)' u_i
 *
 * for the adjoint a of the step's end. That of its start is a + sum_i v_i, plus the derivative of
 * sum_i u_i (J k_i + h DFDT_WEIGHTS_i df/dt) with u_i and k_i held fixed.
 *
 * The stages are found again from the step's start. From FIRST_CORRECTION on, their k are of the size of
 * the step's error, and are taken as 0.
 */
#pragma once
#include "adjoint_kernel.h"
#include "rosenbrock.h"
#include "stage_weights.h"

#define MOST_DEFECT 0.1 /* of the first stage's equation, relative to its terms */

#define U(j, i) w[AU + (j) * N_STATES + (i)]
#define SEED_OF(i, j) (SEEDS + (i) * (1 + STAGES) + (j))
#define OF_ARGUMENT(j, i) w[ARGUMENT + (j) * N_STATES + (i)] /* the argument of stage j, and then v_j */

/* Leaves the corrections' argument in X. If `whole`, it also goes on to END. */
INLINE void repeat_step(V *restrict w, V t, V h, V over_h, int whole) {
  const Stepper fixed_pivots = {0};
  EACH_STATE(i) w[X + i] = w[REPEATED + i];
  w[SHIFT] = over_h * (1 / GAMMA);
  factor(w);
  time_derivative(w);
  EACH_STATE(i) w[CARRY + i] = USES_TIME ? DFDT_WEIGHTS[0] * h * w[DFDT + i] : splat(0);
  for (int s = 0; whole || s < FIRST_CORRECTION; s++) {
    if (s && s <= FIRST_CORRECTION) EACH_STATE(i) OF_ARGUMENT(s, i) = w[X + i];
    rates_and_solve(w, &fixed_pivots);
    if (s == STAGES - 1) {
      conserve(w);
      for (int i = 0; i < N_STATES; i++) w[END + i] = w[X + i] + w[D + i], w[X + i] = OF_ARGUMENT(FIRST_CORRECTION, i);
      return;
    }
    next_stage(w, &fixed_pivots, X, REPEATED, s, h, over_h);
    w[TIME] = t + NODES[s + 1] * h;
  }
}

/* Puts the right side of stage `s` in B and its argument in X, after taking the next stage's v from B and
 * its u from D. A correction's argument builds on the one before, so its v is passed on to that. */
INLINE void gather(V *restrict w, int i, const int s, const int is_free, V weight, V over_h) {
  V sum = weight * w[AX + i];
  if (s + 1 < STAGES) {
    const V v = s + 2 >= FIRST_CORRECTION && s + 2 < STAGES ? w[B + i] + OF_ARGUMENT(s + 2, i) : w[B + i];
    sum += TABLEAU_A[s + 1][s] * (OF_ARGUMENT(s + 1, i) = v);
    _Pragma("GCC unroll 16") for (int j = s + 2; j < FIRST_CORRECTION; j++) sum += TABLEAU_A[j][s] * OF_ARGUMENT(j, i);
  }
  if (s + 1 < STAGES && is_free) {
    V carried = TABLEAU_C[s + 1][s] * (U(s + 1, i) = w[D + i]);
    _Pragma("GCC unroll 16") for (int j = s + 2; j < STAGES; j++) carried += TABLEAU_C[j][s] * U(j, i);
    if (IS_DIFFERENTIAL(i)) sum += carried * over_h;
  }
  w[B + i] = sum;
  if (s < FIRST_CORRECTION) w[X + i] = s ? OF_ARGUMENT(s, i) : w[REPEATED + i];
}

/* The lanes in which rounding has spoilt the first stage, whose right side is in CARRY and whose v in B.
 * A rate that is some 1e15 times as fast as the step leaves the states right, but v is then a difference
 * without digits, and its errors can grow from step to step. */
INLINE Mask lost_to_rounding(V *restrict w) {
  V size = splat(0), defect = splat(0);
  EACH_STATE(i) size = larger(absolute(w[CARRY + i]), size), w[CARRY + i] += w[B + i];
  unconserved_carry(w);
  EACH_FREE(i) {
    const V shifted = IS_DIFFERENTIAL(i) ? w[SHIFT] * U(0, i) : splat(0);
    size = larger(absolute(shifted), size);
    defect = larger(absolute(w[D + i] - shifted), defect);
  }
  return defect > MOST_DEFECT * size;
}

/* Points have added to SEED for the `n_seeded` states in `seeded`, and this clears it. */
static void step_back(V *restrict w, V h, V cut, const int32_t *seeded, int n_seeded, int whole) {
  const V t = w[TIME], over_h = 1 / h;
  repeat_step(w, t, h, over_h, whole);
  for (int s = STAGES - 1; s >= 0; s--) {
    const V weight = stage_weight(s, cut);
#define GATHER(stage)                                                                                  \
  case stage:                                                                                          \
    _Pragma("GCC unroll 1") for (int i = 0; i < N_DEPENDENT; i++) gather(w, i, stage, 0, weight, over_h); \
    EACH_FREE(i) gather(w, i, stage, 1, weight, over_h);                                               \
    break;
    switch (s) { GATHER(0) EACH_INNER_STAGE(GATHER) GATHER(STAGES - 1) }
    for (int k = 0; k < n_seeded; k++) w[B + seeded[k]] += w[SEED_OF(seeded[k], 1 + s)];
    if (!FIXED_LAWS) EACH_DEPENDENT(i) U(s, i) = w[B + i];
    if (!s) EACH_STATE(i) w[CARRY + i] = w[B + i];
    solve_transposed(w);
    w[TIME] = t + NODES[s] * h;
    pull_rates(w);
  }
  EACH_FREE(i) U(0, i) = w[D + i];
  const V poison = pick(lost_to_rounding(w), splat(NAN), splat(0));
  EACH_STATE(i) {
    V sum = w[B + i] + poison;
    _Pragma("GCC unroll 16") for (int j = 1; j < FIRST_CORRECTION; j++) sum += OF_ARGUMENT(j, i);
    w[AX + i] += sum;
  }
  for (int k = 0; k < n_seeded; k++) {
    w[AX + seeded[k]] += w[SEED_OF(seeded[k], 0)];
    _Pragma("GCC unroll 16") for (int j = 0; j <= STAGES; j++) w[SEED_OF(seeded[k], j)] = splat(0);
  }
  w[LEAD] = h;
  pull_matrix(w);
}

/* The lanes in which earlier steps can add nothing more, as the adjoints have died out but for what is
 * conserved or did not move. Near a steady state each step is so long that it amounts to a solve with J', so
 * that takes few. Where the state that is reached depends on the way there, it never happens.
 * Leaves in D the adjoints less what is conserved. */
static Mask forgotten(V *restrict w, double share) {
  Mask all = ~(Mask){0};
  unconserved(w);
  EACH_FREE(i) {
    w[LARGEST + i] = larger(larger(absolute(w[D + i]), absolute(w[AX + i])), w[LARGEST + i]);
    all &= absolute(w[D + i]) <= share * w[LARGEST + i];
  }
  return all;
}
