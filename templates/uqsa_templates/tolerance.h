/* Absolute tolerances that follow the states, so that the choice of units changes nothing.
 *
 * A state's absolute tolerance is rtol MEMORY times the most that it has been. One that starts at
 * zero has no size of its own yet, and is given rtol FLOOR times a guess, its cap: the smallest
 * initial value in the model that is not zero or, if all are, the largest that any state gets.
 * If a state stays so much smaller that its error went unchecked, a second attempt knows better.
 * If values far below the tolerances turn out to matter, ever deeper attempts follow them.
 */
#include "worker.h"

#define MEMORY 1e-4
#define FLOOR 1e-3
#define RETRY 1e-4      /* times both, when a failed trajectory is tried again with pivoting */
#define UNCHECKED 30.0  /* an error of this many rtol of a state's peak calls for a second attempt */

enum { DEEP = 10, DEEPEST = 270 }; /* decades under both, for states that matter when tiny */

/* The magnitude below which the states in `block` may be rounding error, by family, into TOP. */
static void find_noise(V *w, int block) {
  for (int i = 0; i < model->n_states; i++) {
    V *noise = w + model->top + model->families[i];
    *noise = larger(NOISE * absolute(w[block + i]), model->families[i] == i ? splat(0) : *noise);
  }
}

/* Sets the tolerances of the lanes in `starting`, from their initial states. */
static void start_tolerances(Worker *worker, Mask starting, Mask refining) {
  Stepper *stepper = &worker->stepper;
  V *w = worker->w, least = splat(INFINITY);
  const double atol = worker->batch->atol;
  const V usual = splat(atol > 0 ? 0 : worker->batch->rtol * (stepper->pivoting ? RETRY : 1));
  V care = usual, noise_care = usual;
  EACH_IN(l, lanes_where(refining)) {
    const Lane *lane = worker->lanes + l;
    care[l] *= pow(10, -lane->depth);
    if (lane->digging && lane->depth > DEEP) noise_care[l] = care[l];
  }
  find_noise(w, 0);
  for (int i = 0; i < model->n_states; i++) {
    const V size = larger(absolute(w[i]), w[model->top + model->families[i]]);
    least = pick(w[i] != 0, smaller(size, least), least);
  }
  const Mask empty = least == INFINITY;
  least = pick(empty, splat(0), least);
  stepper->memory = pick(starting, MEMORY * care, stepper->memory);
  stepper->common = pick(starting, pick(empty & ~refining, FLOOR * care, splat(0)), stepper->common);
  stepper->empty = (starting & empty) | (~starting & stepper->empty);
  stepper->doubtful &= ~starting;
  for (int i = 0; i < model->n_states; i++) {
    const V size = absolute(w[i]), noise = w[model->top + model->families[i]];
    const V cap = w[model->cap + i] = pick(starting & ~refining, larger(least, noise), w[model->cap + i]);
    /* A negative cap marks what may be rounding noise, which only faint outputs are worth chasing. */
    const V fresh = FLOOR * pick(cap < 0, -cap * noise_care, cap * care);
    const V own = pick(size > 0, MEMORY * care * larger(size, noise), fresh);
    w[model->atol + i] = pick(starting, atol < 0 ? own + DBL_MIN : splat(atol), w[model->atol + i]);
    w[model->peak + i] = pick(starting, size, w[model->peak + i]);
    w[model->worst + i] = pick(starting, splat(0), w[model->worst + i]);
    w[model->trace + i] = pick(starting, splat(0), w[model->trace + i]);
  }
  if (atol < 0 || !model->n_amounts) return;
  model->volumes(w); /* a given atol is for what a name means, not for what its cell holds */
  for (int k = 0; k < model->n_amounts; k++)
    if (model->amounts[k] < model->n_states)
      w[model->atol + model->amounts[k]] *= pick(starting, w[model->result + k], splat(1));
}

/* Makes each state's peak its cap, and says whether the guess was too loose for any. */
static int tighten_caps(Worker *worker, int l) {
  V *w = worker->w;
  int loose = 0;
  find_noise(w, model->peak);
  for (int i = 0; i < model->n_states; i++) {
    const double peak = w[model->peak + i][l], noise = w[model->top + model->families[i]][l];
    const int real = peak > noise || (worker->stepper.doubtful[l] && model->amplifying[i]);
    loose |= real && w[model->worst + i][l] > UNCHECKED * worker->batch->rtol * peak;
    if (peak + noise > 0) w[model->cap + i][l] = real && peak > 0 ? peak : -noise / NOISE;
  }
  return loose;
}

INLINE void forget_attempts(Lane *lane) {
  lane->refining = lane->depth = lane->fallback = lane->digging = lane->repeated = 0;
  lane->deepest = DEEPEST;
}

/* Whether an attempt that ended with `status` calls for another; if so, prepares for that. */
static int refine(Worker *worker, int l, int status) {
  Lane *lane = worker->lanes + l;
  const V *w = worker->w;
  int suspect = 0, traced = 0;
  if (worker->batch->atol > 0) return 0;
  for (int i = 0; i < model->n_states; i++) {
    suspect |= w[model->worst + i][l] > UNCHECKED * worker->batch->rtol * w[model->peak + i][l];
    traced |= w[model->trace + i][l] != 0 && w[i][l] < 0;
  }
  /* A trace that was lost below zero grows against a wall. */
  if (status == UQSA_STEP_TOO_SMALL && traced) worker->stepper.doubtful[l] = -1;
  /* Faint outputs may lie under the noise. They are then given up, and the others kept. */
  if (status && lane->fallback && !worker->stepper.doubtful[l]) {
    lane->depth = lane->deepest = lane->fallback;
    lane->fallback = 0;
    return lane->repeated = 1;
  }
  if (status && !(status == UQSA_STEP_TOO_SMALL && worker->stepper.doubtful[l])) return 0;
  const int doubtful = worker->stepper.doubtful[l] != 0;
  const int deepen = doubtful ? lane->depth < DEEPEST : lane->unresolved && lane->depth < lane->deepest;
  if (deepen) lane->digging |= lane->unresolved, lane->fallback = doubtful ? 0 : lane->depth;
  if (!deepen && lane->unconfirmed && !lane->repeated) return lane->repeated = 1;
  if (!deepen && (lane->refining || !suspect)) return 0;
  const int loose = !lane->refining && tighten_caps(worker, l);
  if (!loose && !deepen) return 0;
  if (deepen) lane->depth = lane->depth ? 3 * lane->depth : DEEP;
  return lane->refining = 1;
}

/* Takes a step like lane l's last in each lane of the probe: a little longer in each, or from
 * states that differ in their last bits. */
static void vary_step(Worker *worker, int l, int by_length) {
  const V h = splat(worker->stepper.taken[l]), never = splat(INFINITY);
  Worker trial = {.stepper = {.h = h, .stop = never, .longest = never, .next_point = never,
                              .common = splat(worker->stepper.common[l]), .rtol = worker->stepper.rtol}};
  V *probe = worker->probe;
  uint64_t random = 1;
  refresh(worker);
  for (int cell = 0; cell < model->n_cells; cell++) probe[cell] = splat(worker->w[cell][l]);
  EACH_LANE(j) {
    if (by_length) trial.stepper.h[j] *= 1 + 1e-4 * j;
    else for (int i = 0; i < model->n_states; i++)
      probe[i][j] *= 1 + DBL_EPSILON * (double)(next_random(&random) % 8);
  }
  model->step(probe, &trial.stepper);
}

/* A rate that is the difference of equal terms makes noise, which no step is short enough to
 * resolve. It shows in that like steps differ. The states that do so get a tolerance above it. */
static void tolerate_noise(Worker *worker, int l) {
  const V *probe = worker->probe;
  for (int by_length = 0; by_length < 2; by_length++) {
    vary_step(worker, l, by_length);
    for (int i = 0; i < model->n_states; i++) {
      const V found = probe[(by_length ? model->error : model->end) + i];
      const double noise = sum_of_lanes(absolute(found - found[0])) / (LANES - 1);
      const double weight = probe[model->weight + i][0], error = fabs(probe[model->error + i][0]);
      if (noise * weight > 0.03 && noise > 0.1 * error && isfinite(noise))
        worker->w[model->atol + i][l] = fmax(100 * noise, worker->w[model->atol + i][l]);
    }
  }
}

/* After pre-equilibration, states are judged by what they do from here on. */
static void forget_peaks(Worker *worker, int l) {
  V *w = worker->w;
  const int tighten = worker->lanes[l].refining;
  for (int i = 0; i < model->n_states; i++) {
    const double own = worker->stepper.memory[l] * w[model->cap + i][l];
    w[model->peak + i][l] = fabs(w[i][l]);
    w[model->worst + i][l] = 0;
    if (tighten && own > 0 && own < w[model->atol + i][l]) w[model->atol + i][l] = own;
  }
}

/* Whether the last step left every state where it was, within its tolerance. */
static int stood_still(const Worker *worker, int l) {
  const V *w = worker->w;
  for (int i = 0; i < model->n_states; i++) {
    const double tolerance = worker->stepper.rtol * fabs(w[i][l]) + w[model->atol + i][l];
    if (!(fabs(w[i][l] - w[model->y + i][l]) <= tolerance)) return 0;
  }
  return 1;
}
