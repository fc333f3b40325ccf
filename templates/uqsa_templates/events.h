/* Everything that happens to one lane at an instant: actions, modes, triggers, algebraic rules.
 * Functions that can fail return a status. */
#include "worker.h"

enum { MAX_EVENTS_AT_ONCE = 100000, MAX_NEWTON_STEPS = 200 };

/* What a cell holds for each unit of what its name means. */
static double held_volume(Worker *worker, int l, int cell) {
  for (int k = 0; k < model->n_amounts; k++) {
    if (model->amounts[k] != cell) continue;
    model->volumes(worker->w);
    return worker->w[model->result + k][l];
  }
  return 1;
}

static void compute_values(Worker *worker, int l, const Change *change, double *values) {
  change->values(worker->w);
  for (int k = 0; k < change->n_targets; k++) values[k] = worker->w[model->result + k][l];
}

static void assign(Worker *worker, int l, const Change *change, const Pending *pending) {
  const double *computed = pending ? pending->values : NULL;
  double values[change->n_targets + 1];
  if (computed) memcpy(values, computed, sizeof *values * (size_t)change->n_targets);
  else compute_values(worker, l, change, values);
  TANGENT(assign_tangents(worker, l, change, values, computed ? pending->tangents : NULL));
  for (int k = 0; k < change->n_targets; k++)
    values[k] *= held_volume(worker, l, change->targets[k]);
  for (int k = 0; k < change->n_targets; k++) {
    worker->w[change->targets[k]][l] = values[k];
    worker->stale |= change->targets[k] >= model->n_states;
  }
}

static void act(Worker *worker, int l, const uqsa_action *action) {
  const double amount = setting(worker->lanes + l, action->amount);
  V *w = worker->w;
  TANGENT(shift_tangents(worker, l, NULL, 0));
  if (action->kind == UQSA_TRANSFORM) {
    w[model->dose][l] = amount;
    assign(worker, l, model->changes + action->target, NULL);
    return;
  }
  TANGENT(act_on_tangents(worker, l, action, amount));
  const double old = w[action->target][l], held = amount * held_volume(worker, l, action->target);
  w[action->target][l] =
      action->kind == UQSA_SET ? held : action->kind == UQSA_ADD ? old + held : old * amount;
  worker->stale |= action->target >= model->n_states;
}

static int solve_algebraic(Worker *worker, int l) {
  V *w = worker->w;
  double last[model->n_states];
  for (int steps = 0, close = 0; steps < MAX_NEWTON_STEPS; steps++) {
    double change = 0;
    model->newton(w, &worker->stepper);
    for (int i = 0; i < model->n_states; i++)
      if (!model->differential[i]) change += w[model->d + i][l];
    const int lost = !isfinite(change), was_close = close;
    close = !lost;
    for (int i = 0; i < model->n_states; i++) {
      if (model->differential[i]) continue;
      /* Outside the rules' domain, go half way back; at a singular first guess, go anywhere. */
      if (!lost) w[i][l] += last[i] = w[model->d + i][l];
      else if (steps) w[i][l] -= last[i] /= 2;
      else w[i][l] += last[i] = 1 + fabs(w[i][l]);
      close &= fabs(last[i]) <= 1e-8 * fabs(w[i][l]) + w[model->atol + i][l];
    }
    if (close && was_close) return UQSA_OK;
  }
  return UQSA_NO_ALGEBRAIC_SOLUTION;
}

/* Brings the algebraic states and the modes in line with the rest. A mode may depend on another. */
static int make_consistent(Worker *worker, int l) {
  V *w = worker->w;
  for (int round = 0; round <= model->n_switches + 2; round++) {
    if (model->has_algebraic) {
      refresh(worker);
      const int status = solve_algebraic(worker, l);
      if (status && (round || !model->n_switches)) return status;
      if (status) continue;
      TANGENT(constrain_all(worker, l));
    }
    if (!model->n_switches) return UQSA_OK;
    refresh(worker);
    model->switches(w);
    if (!modes_outdated(w)[l]) return UQSA_OK;
    for (int j = 0; j < model->n_switches; j++) w[model->mode + j][l] = w[model->outcome + j][l];
    worker->stale = 1;
  }
  return UQSA_ENDLESS_EVENTS;
}

static void drop_pending(Lane *lane, int k) {
  free(lane->pending[k].values);
  free(lane->pending[k].tangents);
  lane->n_pending--;
  memmove(lane->pending + k, lane->pending + k + 1, sizeof(Pending) * (size_t)(lane->n_pending - k));
}

static void drop_all_pending(Lane *lane) {
  while (lane->n_pending) drop_pending(lane, lane->n_pending - 1);
}

INLINE const Change *event_at(int e) { return model->changes + model->n_transformations + e; }

static int schedule_event(Worker *worker, int l, int e) {
  Lane *lane = worker->lanes + l;
  const Change *event = event_at(e);
  Pending pending = {worker->w[model->time][l], e, NULL, NULL};
  if (event->delay) {
    event->delay(worker->w);
    if (!(worker->w[model->result][l] >= 0)) return UQSA_BAD_DELAY;
    pending.time += worker->w[model->result][l];
  }
  if (!GROW(lane->pending, lane->n_pending, lane->pending_room)) return UQSA_OUT_OF_MEMORY;
  if (event->values_from_trigger_time) {
    pending.values = malloc(sizeof(double) * (size_t)(event->n_targets + 1));
    if (!pending.values) return UQSA_OUT_OF_MEMORY;
    compute_values(worker, l, event, pending.values);
  }
  TANGENT(pending.tangents = save_tangents(worker, l, event));
  lane->pending[lane->n_pending++] = pending;
  TANGENT(if (!pending.tangents) return UQSA_OUT_OF_MEMORY);
  return UQSA_OK;
}

static int check_triggers(Worker *worker, int l) {
  Lane *lane = worker->lanes + l;
  model->triggers(worker->w);
  for (int e = 0; e < model->n_events; e++) {
    const char now = worker->w[model->trigger + e][l] != 0, before = lane->triggered[e];
    lane->triggered[e] = now;
    const int status = now && !before ? schedule_event(worker, l, e) : UQSA_OK;
    if (status) return status;
    if (before && !now && !event_at(e)->persistent)
      for (int k = lane->n_pending - 1; k >= 0; k--)
        if (lane->pending[k].event == e) drop_pending(lane, k);
  }
  return UQSA_OK;
}

/* The due event of the highest priority, or -1. SBML wants a fair draw between equal ones. */
static int next_due(Worker *worker, int l) {
  Lane *lane = worker->lanes + l;
  double highest = -INFINITY;
  int chosen = -1, tied = 0;
  for (int k = 0; k < lane->n_pending; k++) {
    if (lane->pending[k].time > worker->w[model->time][l]) continue;
    Routine *const compute = event_at(lane->pending[k].event)->priority;
    if (compute) compute(worker->w);
    const double priority = compute ? worker->w[model->result][l] : -INFINITY;
    if (chosen < 0 || priority > highest) {
      chosen = k, highest = priority, tied = 1;
    } else if (compute && priority == highest) {
      if (next_random(&lane->random) % (uint64_t)++tied == 0) chosen = k;
    }
  }
  return chosen;
}

/* Runs events, and those that they trigger, until none is due. */
static int settle(Worker *worker, int l) {
  Lane *lane = worker->lanes + l;
  for (int fired = 0; fired < MAX_EVENTS_AT_ONCE; fired++) {
    int status = make_consistent(worker, l);
    if (status || !model->n_events) return status;
    if ((status = check_triggers(worker, l))) return status;
    const int k = next_due(worker, l);
    if (k < 0) return UQSA_OK;
    const Change *event = event_at(lane->pending[k].event);
    TANGENT(shift_tangents(worker, l, lane->pending[k].tangents, (size_t)event->n_targets + 1));
    assign(worker, l, event, lane->pending + k);
    drop_pending(lane, k);
    worker->stepper.steps[l] += 1;
  }
  return UQSA_ENDLESS_EVENTS;
}
