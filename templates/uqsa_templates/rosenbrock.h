/* One step of a Rosenbrock method in every lane, each with its own step size.
 *
 * model.c includes this after its sizes, blocks and routines, so that the compiler sees them all:
 *   factor    LU from X and SHIFT          drift   DRIFT = df/dt
 *   rates     B = f(TIME, X) + CARRY       solve   D = LU \ B, for the free states
 *   conserve  D for the dependent states, from D for the free ones
 *
 * Dependent states are moved by increments and are never the difference of a total and the rest,
 * so a small one is not lost to cancellation, and an event may set one like any other.
 */
#include "rodas5p.h"

#define N_FREE (N_STATES - N_DEPENDENT)
#define EACH_STATE(i) UNROLLED for (int i = 0; i < N_STATES; i++)
#define EACH_FREE(i) UNROLLED for (int i = 0; i < N_FREE; i++)
#define STAGE(j, i) w[K + (j) * N_FREE + (i)]
#define CHANGE(i) w[D + N_DEPENDENT + (i)]
#define DENSE(m, i) q[(m) * N_STATES + (i)]
#define IS_DIFFERENTIAL(i) (!HAS_ALGEBRAIC || differential[N_DEPENDENT + (i)])

#define SAFETY 0.9

INLINE void linearise(V *restrict w, const Stepper *stepper) {
  if (__builtin_expect(stepper->pivoting != NULL, 0)) uqsa_factor_pivoting(stepper->pivoting, w);
  else factor(w);
}

INLINE void rates_and_solve(V *restrict w, const Stepper *stepper) {
  rates(w);
  if (__builtin_expect(stepper->pivoting != NULL, 0))
    uqsa_solve_pivoting(stepper->pivoting, w + B, &CHANGE(0));
  else solve(w);
}

/* Stores the k of stage s - 1, and makes the argument x and the carried terms of stage `s`, which is
 * a constant wherever this is inlined. */
INLINE void combine(V *restrict w, const int x, const int y, const int s, V h, V over_h) {
  EACH_FREE(i) {
    STAGE(s - 1, i) = CHANGE(i);
    V a = RODAS_A[s][0] * STAGE(0, i), c = RODAS_C[s][0] * STAGE(0, i);
    _Pragma("GCC unroll 8") for (int j = 1; j < s; j++) {
      a += RODAS_A[s][j] * STAGE(j, i);
      c += RODAS_C[s][j] * STAGE(j, i);
    }
    if (s < FIRST_CORRECTION) CHANGE(i) = a;
    w[x + N_DEPENDENT + i] = w[(s < FIRST_CORRECTION ? y : x) + N_DEPENDENT + i] + CHANGE(i);
    c = IS_DIFFERENTIAL(i) ? c * over_h : splat(0);
    w[CARRY + i] = USES_TIME && DRIFTS[s] != 0 ? c + DRIFTS[s] * h * w[DRIFT + i] : c;
  }
}

/* From stage `s` to the next. The blocks `x` and `y` hold its argument and the step's start. */
INLINE void next_stage(V *restrict w, const int x, const int y, int s, V h, V over_h) {
  switch (s) {
    case 0: combine(w, x, y, 1, h, over_h); break;
    case 1: combine(w, x, y, 2, h, over_h); break;
    case 2: combine(w, x, y, 3, h, over_h); break;
    case 3: combine(w, x, y, 4, h, over_h); break;
    case 4: combine(w, x, y, 5, h, over_h); break;
    case 5: combine(w, x, y, 6, h, over_h); break;
    default: combine(w, x, y, 7, h, over_h);
  }
  conserve(w);
  const V *from = w + (s + 1 < FIRST_CORRECTION ? y : x);
  _Pragma("GCC unroll 8") for (int i = 0; i < N_DEPENDENT; i++) w[x + i] = from[i] + w[D + i];
}

/* The mean square of D over the tolerances. */
INLINE V error_norm(V *restrict w) {
  V sum = splat(0);
  EACH_STATE(i) {
    const V e = w[D + i] * w[WEIGHT + i];
    sum += e * e;
  }
  return sum * (1.0 / (N_STATES ? N_STATES : 1));
}

/* Ends the last stage: END is the new state, D its error and WEIGHT 1 / tolerance.
 * Returns the floor under the absolute tolerances, which is NaN if a state is infinite. */
INLINE V conclude(V *restrict w, const Stepper *stepper, Mask *negative) {
  V top = splat(0), lowest = splat(0);
  conserve(w);
  EACH_STATE(i) top = larger(absolute(w[END + i] = w[X + i] + w[D + i]), top);
  const V common = stepper->common * top;
  rounding(w);
  EACH_STATE(i) {
    const V end = w[END + i], atol = w[ATOL + i], now = larger(absolute(end), absolute(w[Y + i]));
    const V least = i < N_DEPENDENT ? larger(w[ROUNDING + i], common) : common;
    w[WEIGHT + i] = 1 / (stepper->rtol * now + larger(atol, least));
    w[ERROR + i] = w[D + i];
    lowest = smaller(end + atol, lowest);
  }
  *negative = lowest < 0;
  return common;
}

/* q_0 is not END - Y: the rounding of a large state would pass for the error of a small dependent one. */
INLINE void interpolant(V *w, V *q) {
  EACH_FREE(i) {
    V k[STAGES];
    _Pragma("GCC unroll 8") for (int j = 0; j < STAGES; j++) k[j] = STAGE(j, i);
    _Pragma("GCC unroll 4") for (int m = 0; m < 4; m++) {
      V sum = RODAS_DENSE[m][0] * k[0];
      _Pragma("GCC unroll 8") for (int j = 1; j < STAGES; j++) sum += RODAS_DENSE[m][j] * k[j];
      DENSE(m, N_DEPENDENT + i) = sum;
    }
  }
  for (int m = 0; N_DEPENDENT && m < 4; m++) {
    EACH_FREE(i) CHANGE(i) = DENSE(m, N_DEPENDENT + i);
    conserve(w);
    _Pragma("GCC unroll 8") for (int i = 0; i < N_DEPENDENT; i++) DENSE(m, i) = w[D + i];
  }
}

/* Makes the interpolant, and a further stage that gives its error in the middle of the step.
 *
 * A stiff state that follows a slow one is right at the end of a step of any length, so the usual
 * estimate says nothing about the values in between. The stage's right side is the interpolant's
 * defect, which the step's own matrix turns into an error.
 */
INLINE void interpolate(V *w, const int x, const int y, V *q, V over_h) {
  interpolant(w, q);
  EACH_STATE(i) {
    const V bulge = DENSE(1, i) + 0.5 * (DENSE(2, i) + 0.5 * DENSE(3, i));
    w[x + i] = w[y + i] + 0.5 * (DENSE(0, i) + 0.5 * bulge);
  }
  EACH_FREE(i) {
    const int state = N_DEPENDENT + i;
    const V slope = DENSE(0, state) + 0.25 * (DENSE(2, state) + DENSE(3, state));
    w[CARRY + i] = IS_DIFFERENTIAL(i) ? -slope * over_h : splat(0);
  }
}

static void slopes(V *restrict w) {
  EACH_FREE(i) w[CARRY + i] = splat(0);
  rates_rarely(w);
  EACH_FREE(i) CHANGE(i) = w[B + i];
  conserve(w);
}

/* The lanes in which the step takes a species below zero although its rate at zero would not.
 *
 * Tight binding has a mirror solution in which both partners are negative. It continues the true
 * one smoothly where a partner runs out, so the error estimate does not see the step onto it.
 */
static __attribute__((noinline)) Mask overshoots(V *restrict w, V common, V h) {
  Mask any = {0}, impossible = {0};
#define ZERO_FOR(i) (-larger(w[ATOL + i], common))
#define CROSSES(i) ((w[END + i] < ZERO_FOR(i)) & (w[Y + i] >= ZERO_FOR(i)) & -(int64_t)reacting[i])
  EACH_STATE(i) {
    any |= CROSSES(i);
    w[X + i] = pick(CROSSES(i), splat(0), w[END + i]);
  }
  if (!lanes_where(any)) return any;
  slopes(w);
  EACH_STATE(i) impossible |= CROSSES(i) & (h * w[D + i] > 1e-3 * (w[END + i] - ZERO_FOR(i)));
  return impossible;
}

#include "traces.h"

/* x^(-1/10) within 6 %, from the exponent's bits: enough to choose a step. */
INLINE V inverse_tenth_root(V x) {
  const Bits one = (Bits)splat(1), bits = (Bits)x;
  const Bits tenth = (bits >> 4) + (bits >> 5) + (bits >> 8) + (bits >> 9);
  return (V)(one + (one >> 4) + (one >> 5) + (one >> 8) + (one >> 9) - tenth);
}

INLINE void control(Stepper *stepper, V error, V h, Mask stalled) {
  const Mask accepted = stepper->accepted, fresh = stepper->fresh, missed = stepper->misses > 0;
  const V gain = pick(error == error, inverse_tenth_root(error), splat(0.1));
  /* Gustafsson: if steps have had to shrink, expect that to go on, and save a rejection. */
  const V trend = (h * smaller(gain, splat(4))) / (stepper->last_h * stepper->last_gain);
  const V expected = pick(accepted & ~fresh, smaller(trend, splat(1)), splat(1));
  /* The first step after a discontinuity is a guess, which may be far off either way. */
  const V ideal = SAFETY * gain * pick(~accepted & (fresh | missed), smaller(gain, splat(1)), expected);
  const V least = pick(fresh, splat(1e-3), splat(0.2));
  const V most = pick(missed, splat(1), pick(fresh, splat(100), splat(6)));
  stepper->h = h * smaller(larger(ideal, least), most);
  stepper->last_h = pick(accepted, h, stepper->last_h);
  stepper->last_gain = pick(accepted, smaller(gain, splat(4)), stepper->last_gain);
  stepper->first = pick(fresh, stepper->h, stepper->first);
  stepper->fresh &= ~accepted;
  stepper->misses = pick(accepted, splat(0), stepper->misses + 1);
  stepper->stalls += truth(stalled);
  stepper->steps += 1;
}

static void step(V *restrict w, Stepper *restrict stepper) {
  const V t = w[TIME], wanted = smaller(stepper->h, stepper->longest);
  const Mask last = 1.02 * wanted >= stepper->stop - t;
  const V reached = pick(last, stepper->stop, t + wanted);
  /* The step is what the clock can hold, unless that is too coarse to shrink a rejected step. */
  const V h = pick(last | (absolute(reached - t - wanted) < 0.05 * wanted), reached - t, wanted);
  const V over_h = 1 / h;
  Mask watched = (N_SWITCHES > splat(0)) | (stepper->next_point < reached);
  Mask negative = {0};
  V error = splat(0), common = splat(0);

  EACH_STATE(i) w[Y + i] = w[X + i];
  w[SHIFT] = over_h * (1 / GAMMA);
  linearise(w, stepper);
  drift(w);
  EACH_FREE(i) w[CARRY + i] = USES_TIME ? DRIFTS[0] * h * w[DRIFT + i] : splat(0);
  /* One copy of the model's code serves all stages, which keeps it in cache and quick to compile. */
  for (int s = 0;; s++) {
    rates_and_solve(w, stepper);
    TANGENT(keep_stage(w, s, t, h));
    if (s == STAGES) {
      conserve(w);
      const V between = error_norm(w);
      error = pick(watched, maximum(error, between), error);
      break;
    }
    if (s == STAGES - 1) {
      EACH_FREE(i) STAGE(STAGES - 1, i) = CHANGE(i);
      common = conclude(w, stepper, &negative);
      error = error_norm(w) + (common - common);
      watched &= error <= 1;
      if (!lanes_where(watched)) break;
      interpolate(w, X, Y, w + Q, over_h);
      w[TIME] = t + 0.5 * h;
      continue;
    }
    next_stage(w, X, Y, s, h, over_h);
    w[TIME] = t + NODES[s + 1] * h;
  }

  if (lanes_where(negative &= error <= 1)) {
    w[TIME] = reached;
    error = pick(negative & overshoots(w, common, h), splat(1e3), error);
  }
  TANGENT(error = uqsa_step_tangents(stepper, w, error, watched, h));
  const Mask accepted = stepper->accepted = error <= 1;
  /* Growth out of nothing, as t^2.5, has the same relative error in a step of any length. The only
   * hint of a scale is then what a rejected step came to. */
  common = (V)((accepted | (stepper->empty & (error < INFINITY))) & (Mask)common);
  stepper->empty &= ~(accepted & (common > 0));
  EACH_STATE(i) {
    const V x = w[X + i] = pick(accepted, w[END + i], w[Y + i]);
    w[PEAK + i] = larger(absolute(x), w[PEAK + i]);
    w[ATOL + i] = larger(larger(stepper->memory * absolute(x), common), w[ATOL + i]);
    w[WORST + i] = larger((V)(accepted & (Mask)absolute(w[ERROR + i])), w[WORST + i]);
  }
  w[TIME] = pick(accepted, reached, t);
  if (ANY_AMPLIFYING) watch_traces(w, stepper, accepted & (reached > stepper->late), h);
  stepper->start = t;
  stepper->taken = h;
  control(stepper, error, h, reached == t);
}

/* With an all but infinite shift, the step's matrix holds the differential states still. */
static void newton(V *restrict w, Stepper *stepper) {
  if (!HAS_ALGEBRAIC) return;
  w[SHIFT] = splat(1e100);
  linearise(w, stepper);
  EACH_FREE(i) w[CARRY + i] = splat(0);
  rates_and_solve(w, stepper);
}
