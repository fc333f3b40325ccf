/* Takes recordings from their end to their start. Each lane has its own, and takes the next when it is done. */
#pragma once
#include "recording.h"
#include "transpose.h"

#define FORGOTTEN 0.1 /* times rtol: the share of an adjoint that is left behind at a steady state */

typedef enum { TO_STEP, TO_UNHOIST, TO_END } Need;

#define CELL(cell) recorder->w[cell][l]
#define ADJOINT_OF(cell) CELL(adjoint->ax + (cell))

static void take_recording(Recorder *recorder, int l) {
  Sweep *sweep = recorder->sweeps + l;
  Recording *recording = sweep->recording = recorder->queue[--recorder->n_queued];
  const Item *end = item_at(recording, recording->last);
  for (int cell = model->n_states; cell < model->n_loaded + model->n_switches; cell++)
    CELL(cell) = ((const double *)(end + 1))[cell - model->n_states];
  for (int k = 0; k < adjoint->n_adjoints; k++) ADJOINT_OF(k) = 0;
  sweep->next = end->previous;
  sweep->hoisted = sweep->n_left = 0;
  recording->waiting.n = 0;
  recorder->sweeping |= LANE(l);
  recorder->stale = 1;
}

static void add_seeds(Recorder *recorder, int l, const Item *item) {
  for (const Seed *seed = (const Seed *)(item + 1), *end = seed + item->count; seed < end; seed++) {
    const int64_t i = seed->cell - adjoint->ax;
    recorder->sweeps[l].hoisted |= i >= model->n_loaded;
    if (item->kind == AT_STATE || i >= model->n_states) {
      CELL(seed->cell) += seed->value;
      continue;
    }
    const int64_t first = adjoint->seeds + i * (1 + STAGES);
    CELL(first) = seed->value;
    _Pragma("GCC unroll 16") for (int s = 0; s < STAGES; s++) CELL(first + 1 + s) = seed->stages[s];
    if (!recorder->is_seeded[i]) recorder->is_seeded[i] = 1, recorder->seeded[recorder->n_seeded++] = (int32_t)i;
  }
}

static void undo_instant(Worker *worker, int l, const Instant *instant) {
  Recorder *recorder = recorder_of(worker);
  Recording *recording = recorder->sweeps[l].recording;
  const Input *inputs = inputs_of(instant);
  Waiting *waiting = &recording->waiting;
  double pulled[instant->n_inputs + 1], *gradient = gradient_of(worker, recording->job);
  memset(pulled, 0, sizeof pulled);
  for (const Term *term = terms_of(instant), *end = term + instant->item.count; term < end; term++) {
    const int k = term->output - model->n_loaded;
    const double own = k < 0 ? ADJOINT_OF(term->output) : k < waiting->n ? waiting->values[k] : 0;
    if (own != 0) pulled[term->input] += term->slope * own;
  }
  resize(waiting, instant->n_waiting); /* the scout has made the room */
  for (int d = 0; d < instant->n_inputs; d++) {
    const int64_t number = inputs[d].number;
    if (number < 0) gradient[-1 - number] += pulled[d];
    else if (number >= model->n_loaded) waiting->values[number - model->n_loaded] = pulled[d];
    else ADJOINT_OF(number) = pulled[d], CELL(number) = inputs[d].before;
  }
  for (int j = 0; j < model->n_switches; j++) CELL(model->mode + j) = ((const double *)(instant + 1))[j];
  recorder->stale = 1;
}

static void leave_steady_state(Recorder *recorder, int l, const Settled *settled) {
  for (int i = 0; i < model->n_states; i++) CELL(adjoint->largest + i) = ((const double *)(settled + 1))[i] + fabs(ADJOINT_OF(i));
  recorder->sweeps[l].before_seeking = settled->before;
  recorder->seeking |= LANE(l);
}

/* Comes after `forgotten`. What is left of an adjoint that has died out is dropped: the steps that are
 * skipped would damp it, and a start far from the steady state would magnify it. */
static void skip_the_way_there(Recorder *recorder, int l) {
  for (int i = model->n_dependent; i < model->n_states; i++)
    if (CELL(adjoint->largest + i) < INFINITY) ADJOINT_OF(i) -= CELL(model->d + i);
  recorder->sweeps[l].next = recorder->sweeps[l].before_seeking;
  recorder->sweeps[l].n_left = 0;
}

/* `states` are those at its start, unless it has them itself. */
static void load_step(Recorder *recorder, int l, const Step *step, const double *states, double cut) {
  const double *context = (const double *)(step + 1);
  for (int k = 0; k < adjoint->n_context; k++) CELL(adjoint->context[k]) = context[k];
  recorder->states[l] = step->item.count ? context + adjoint->n_context : states;
  recorder->start[l] = step->start;
  recorder->length[l] = step->length;
  recorder->cut[l] = cut;
}

INLINE double *states_in_stretch(const Sweep *sweep, int k) { return sweep->states + k * model->n_states; }

/* Loads the next step that must be taken again to reach the stateless one at `place`, if there is any.
 * It is cut at 0, so it does nothing to the adjoints. */
static int replay_towards(Recorder *recorder, int l, int64_t place) {
  Sweep *sweep = recorder->sweeps + l;
  if (!sweep->n_left) {
    for (const Item *item = NULL; !(item && item->kind == STEP && item->count); place = item->previous)
      if ((item = item_at(sweep->recording, place))->kind == STEP) sweep->stretch[sweep->n_left++] = place;
    sweep->n_replayed = 0;
  }
  if (sweep->n_replayed >= sweep->n_left) return 0;
  const int k = sweep->n_replayed++;
  double *states = states_in_stretch(sweep, k);
  for (int i = 0; k && i < model->n_states; i++) states[i] = CELL(model->end + i);
  if (k == sweep->n_left - 1) return 0;
  load_step(recorder, l, item_at(sweep->recording, sweep->stretch[sweep->n_left - 1 - k]), states, 0);
  return 1;
}

static Need load_next_step(Recorder *recorder, int l, const Item *item) {
  Sweep *sweep = recorder->sweeps + l;
  const int64_t place = item->kind == STEP ? sweep->next : item->previous;
  const Step *step = item_at(sweep->recording, place);
  if (!step->item.count && replay_towards(recorder, l, place)) return recorder->replaying |= LANE(l), TO_STEP;
  if (item->kind == WITHIN_STEP) add_seeds(recorder, l, item);
  sweep->n_left -= sweep->n_left > 0;
  load_step(recorder, l, step, states_in_stretch(sweep, sweep->n_left), step->cut);
  sweep->next = step->item.previous;
  sweep->hoisted = 1;
  return TO_STEP;
}

/* Goes back through a lane's items, until it needs what is done across lanes. */
static Need go_back(Worker *worker, int l) {
  Recorder *recorder = recorder_of(worker);
  Sweep *sweep = recorder->sweeps + l;
  for (;;) {
    const Item *item = item_at(sweep->recording, sweep->next);
    if (sweep->next <= sweep->before_seeking) recorder->seeking &= ~LANE(l); /* an instant may have left no item */
    if (item->kind == STEP || item->kind == WITHIN_STEP) return load_next_step(recorder, l, item);
    recorder->seeking &= ~LANE(l);
    if (item->kind == AT_STATE) add_seeds(recorder, l, item);
    else if (item->kind == SETTLED) leave_steady_state(recorder, l, (const Settled *)item);
    else if (sweep->hoisted) return sweep->hoisted = 0, TO_UNHOIST;
    else if (item->kind == INSTANT_MAP) undo_instant(worker, l, (const Instant *)item);
    else {
      for (int r = 0; r < adjoint->initial.n_reads; r++) CELL(adjoint->initial.reads[r]) = ((const double *)(item + 1))[r];
      return TO_END;
    }
    sweep->next = item->previous;
  }
}

static void pull(V *w, const Pullback *pullback, Mask lanes) {
  pullback->run(w);
  for (int k = 0; k < pullback->n_targets; k++)
    w[pullback->targets[k]] = pick(lanes, w[adjoint->pulled + k], w[pullback->targets[k]]);
}

/* From the adjoints of the cells as they were loaded, to the derivatives by theta. */
static void end_sweep(Worker *worker, int l) {
  Recorder *recorder = recorder_of(worker);
  Recording *recording = recorder->sweeps[l].recording;
  const uqsa_batch *batch = worker->batch;
  const uqsa_run *run = batch->plan->runs + recording->job / batch->n_vectors;
  const double *theta = batch->linear + recording->job % batch->n_vectors * batch->plan->n_parameters;
  double *gradient = gradient_of(worker, recording->job);
  for (const uqsa_action *s = run->settings + run->n_settings; s-- > run->settings;) {
    if (s->amount.parameter >= 0) gradient[s->amount.parameter] += ADJOINT_OF(s->target);
    ADJOINT_OF(s->target) = 0;
  }
  for (int64_t k = 0; k < batch->plan->n_parameters; k++)
    gradient[k] *= recorder->logs[k] != 0 ? recorder->logs[k] * theta[k] : 1;
  recorder->spare[recorder->n_spare++] = recording;
  recorder->sweeping &= ~LANE(l);
  recorder->states[l] = recorder->nowhere;
}

/* Brings these lanes to their next steps, or to their ends. */
static void find_steps(Worker *worker, LaneSet lanes) {
  Recorder *recorder = recorder_of(worker);
  V *w = recorder->w;
  while (lanes) {
    Mask needs[TO_END + 1] = {0};
    EACH_IN(l, lanes) needs[go_back(worker, l)][l] = -1;
    if ((lanes = lanes_where(needs[TO_UNHOIST]))) {
      pull(w, &adjoint->prepare, needs[TO_UNHOIST]);
      for (V *hoisted = w + adjoint->ax + model->n_loaded; hoisted < w + adjoint->ax + adjoint->n_adjoints; hoisted++)
        *hoisted = pick(needs[TO_UNHOIST], splat(0), *hoisted);
    }
    if (!lanes_where(needs[TO_END])) continue;
    EACH_IN(l, lanes_where(needs[TO_END]))
      CELL(model->time) = worker->batch->plan->runs[recorder->sweeps[l].recording->job / worker->batch->n_vectors].start;
    pull(w, &adjoint->initial, needs[TO_END]);
    EACH_IN(l, lanes_where(needs[TO_END])) end_sweep(worker, l);
  }
}

/* Takes a step back in all lanes, if there are recordings for the `fewest` of them. Says whether there were. */
static int sweep_back(Worker *worker, int fewest) {
  Recorder *recorder = recorder_of(worker);
  if (count(recorder->sweeping) + recorder->n_queued < fewest) return 0;
  LaneSet taken = 0;
  EACH_LANE(l) if (recorder->n_queued && !(recorder->sweeping & LANE(l))) take_recording(recorder, l), taken |= LANE(l);
  find_steps(worker, taken);
  if (count(recorder->sweeping) < fewest) return 1;
  V *w = recorder->w;
  if (recorder->stale) model->prepare(w);
  recorder->stale = 0;
  w[model->time] = recorder->start;
  rows_to_cells(recorder->states, model->n_states, w + adjoint->from);
  adjoint->step_back(w, recorder->length, recorder->cut, recorder->seeded, recorder->n_seeded, recorder->replaying != 0);
  while (recorder->n_seeded) recorder->is_seeded[recorder->seeded[--recorder->n_seeded]] = 0;
  const LaneSet seeking = recorder->seeking & ~recorder->replaying;
  recorder->replaying = 0;
  if (recorder->seeking) {
    const Mask forgotten = adjoint->forgotten(w, fmax(FORGOTTEN * worker->batch->rtol, NOISE));
    EACH_IN(l, seeking & lanes_where(forgotten)) skip_the_way_there(recorder, l);
  }
  find_steps(worker, recorder->sweeping);
  return 1;
}
