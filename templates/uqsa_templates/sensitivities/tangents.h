/* Forward sensitivities along the course of a trajectory: at its start, steps, outputs and jumps.
 *
 * When a parameter moves an instant (a switch's root, a delayed event), the tangents are first
 * carried along to the moved instant, there take part in whatever happens, and are then carried
 * back with the new rates. A lane's `shift` is how far they stand from its own clock.
 */
#include "tangent_kernel.h"

#define tangents (&uqsa_tangents)
#define EACH_BLOCK(b, lane) for (int b = 0; b < blocks_for((lane)->run->n_directions); b++)

struct Block {
  Mask parameter; /* of each lane; -1 if it is spare */
  V seed;         /* the linear value's change in this direction */
  V per_theta;    /* turns a tangent into the derivative by theta */
  V shift;
  V *cells;
  V *totals; /* of the conservation laws */
};

INLINE int blocks_for(int directions) { return (directions + LANES - 1) / LANES; }

/* A block's cells are followed by the shift of each switch, and then by its totals. */
INLINE size_t block_stride(void) { return (size_t)(tangents->block_size + model->n_switches + model->n_dependent); }

INLINE V seed_of(const Block *block, uqsa_setting s) {
  return s.parameter < 0 ? splat(0) : (V)((block->parameter == s.parameter) & (Mask)block->seed);
}

static int open_tangents(Worker *worker) {
  const uqsa_plan *plan = worker->batch->plan;
  size_t n = 0;
  for (int64_t r = 0; r < plan->n_runs; r++)
    if ((size_t)blocks_for(plan->runs[r].n_directions) > n)
      n = (size_t)blocks_for(plan->runs[r].n_directions);
  const size_t cells = block_stride();
  const size_t bytes = LANES * n * (sizeof(Block) + cells * sizeof(V)), events = (size_t)model->n_events;
  worker->tangent_memory = calloc(1, bytes + sizeof(V) + LANES * events * sizeof(int));
  if (!worker->tangent_memory) return 0;
  Block *blocks = aligned(worker->tangent_memory);
  for (size_t b = 0; b < LANES * n; b++) {
    blocks[b].cells = (V *)(blocks + LANES * n) + b * cells;
    blocks[b].totals = blocks[b].cells + tangents->block_size + model->n_switches;
  }
  EACH_LANE(l) {
    worker->lanes[l].blocks = blocks + (size_t)l * n;
    worker->lanes[l].causes = (int *)((char *)blocks + bytes) + (size_t)l * events;
  }
  return 1;
}

/* Runs a dual on lane l as it stands. The probe's results last until the next one runs. */
static const V *run_dual(Worker *worker, int l, const Dual *dual, const Block *block) {
  V *probe = worker->probe;
  aim_probe(worker, l, dual->reads, dual->n_reads, NULL);
  probe[model->dose] = splat(worker->w[model->dose][l]);
  probe[tangents->dtime] = block->shift;
  for (int r = 0; r < dual->n_reads && dual->reads[r] < model->n_loaded; r++)
    probe[tangents->dx + dual->reads[r]] = block->cells[dual->reads[r]];
  dual->run(probe);
  return probe + tangents->dresult;
}

/* Lane l has been loaded, and its initial values are still to be computed. */
static void start_tangents(Worker *worker, int l) {
  Lane *lane = worker->lanes + l;
  const uqsa_run *run = lane->run;
  memset(lane->causes, 0, sizeof(int) * (size_t)model->n_events);
  EACH_BLOCK(b, lane) {
    Block *block = lane->blocks + b;
    EACH_LANE(j) {
      const int k = b * LANES + j < run->n_directions ? run->directions[b * LANES + j] : -1;
      const double base = k < 0 ? 0 : worker->batch->plan->bases[k];
      const double value = k < 0 ? 0 : lane->theta[k];
      block->parameter[j] = k;
      /* A linear parameter may be near zero by chance, which must not slacken its error control. */
      const double linear = value != 0 ? fmin(fmax(fabs(value), 1), 1e8 * fabs(value)) : 1;
      block->seed[j] = k < 0 ? 0 : base != 0 ? value : linear;
      block->per_theta[j] = base != 0 ? log(base) : 1 / linear;
    }
    block->shift = splat(0);
    memset(block->cells, 0, sizeof(V) * block_stride());
    for (int k = 0; k < run->n_settings; k++)
      block->cells[run->settings[k].target] = seed_of(block, run->settings[k].amount);
    const V *initial = run_dual(worker, l, &tangents->initial, block);
    for (int k = 0; k < tangents->n_initial; k++)
      block->cells[tangents->initial_targets[k]] = initial[k];
  }
}

V uqsa_step_tangents(Stepper *stepper, V *w, V error, Mask dense, V h) {
  Worker *worker = (Worker *)stepper; /* its first member */
  EACH_IN(l, worker->busy & lanes_where(error <= 1)) {
    const Lane *lane = worker->lanes + l;
    const int n = blocks_for(lane->run->n_dynamic);
    int b = 0;
    if (n) tangents->load_step(worker->probe, w, l);
    for (; b < n && error[l] <= 1; b++) {
      V *cells = lane->blocks[b].cells;
      const double own = tangents->step(worker->probe, w, l, cells, stepper, h[l], dense[l] != 0);
      if (!(own <= error[l])) error[l] = own;
    }
    while (!(error[l] <= 1) && b--) {
      V *cells = lane->blocks[b].cells;
      memcpy(cells, cells + tangents->y, sizeof(V) * (size_t)model->n_states);
    }
  }
  return error;
}

/* The tangent of a state or slot at `time` within lane l's last step. */
INLINE V tangent_at(const Worker *worker, int l, int b, int cell, double time) {
  const V *cells = worker->lanes[l].blocks[b].cells, *q = cells + tangents->q + cell;
  const int n = model->n_states;
  if (cell >= n || b >= blocks_for(worker->lanes[l].run->n_dynamic)) return cells[cell];
  const double s = (time - worker->stepper.start[l]) / worker->stepper.taken[l];
  return cells[tangents->y + cell] + s * (q[0] + (1 - s) * (q[n] + s * (q[2 * n] + s * q[3 * n])));
}

static void cut_tangents(Worker *worker, int l, double time) {
  EACH_BLOCK(b, worker->lanes + l)
    for (int i = 0; i < model->n_states; i++)
      worker->lanes[l].blocks[b].cells[i] = tangent_at(worker, l, b, i, time);
}

/* Where the probe holds the tangent of a cell that a series reports. */
INLINE int mirror(int cell) {
  if (cell < model->n_loaded) return tangents->dx + cell;
  return cell == tangents->given ? tangents->dgiven : tangents->dresult + cell - model->result;
}

INLINE void scatter(const Block *block, V tangent, double *by_parameter) {
  tangent *= block->per_theta;
  for (int j = 0; j < LANES && block->parameter[j] >= 0; j++)
    by_parameter[block->parameter[j]] = tangent[j];
}

static void observe_tangents(Worker *worker, int l, const uqsa_series *series, int64_t point,
                             int interpolated) {
  const Lane *lane = worker->lanes + l;
  const uqsa_batch *batch = worker->batch;
  const Dual plain = {NULL, series->n_reads, series->reads};
  const Dual *dual = series->routine < 0 ? &plain : tangents->observers + series->routine;
  const uqsa_setting *given = series->given + point * series->n_given;
  const int64_t p = batch->plan->n_parameters;
  const int64_t row = lane->vector * batch->plan->n_values + series->rows[point];
  const V time = splat(series->times[point]);
  V *probe = worker->probe;
  aim_probe(worker, l, dual->reads, dual->n_reads, interpolated ? &time : NULL);
  probe[tangents->dtime] = splat(0);
  EACH_BLOCK(b, lane) {
    const Block *block = lane->blocks + b;
    for (int r = 0; r < dual->n_reads && dual->reads[r] < model->n_loaded; r++)
      probe[tangents->dx + dual->reads[r]] = interpolated
                                                 ? tangent_at(worker, l, b, dual->reads[r], time[0])
                                                 : block->cells[dual->reads[r]];
    for (int g = 0; g < series->n_given; g++) {
      probe[series->given_cells[g]] = splat(setting(lane, given[g]));
      probe[tangents->dgiven + series->given_cells[g] - tangents->given] = seed_of(block, given[g]);
    }
    if (dual->run) dual->run(probe);
    for (int c = 0; c < series->n_columns; c++)
      scatter(block, probe[mirror(series->columns[c])],
              batch->sensitivities + (row + series->offsets[c]) * p);
    if (batch->noise_sensitivities && series->noise >= 0)
      scatter(block, probe[mirror(series->noise)],
              batch->noise_sensitivities + (row + series->offsets[0]) * p);
  }
}

/* Makes a block's algebraic tangents satisfy the rules, with the matrix of the last Newton step. */
static void constrain(Worker *worker, int l, Block *block) {
  if (!model->has_algebraic) return;
  tangents->load_step(worker->probe, worker->w, l);
  /* The equations are linear, so only a bad pivot leaves anything for a second round to correct. */
  for (int round = 0; round < 4; round++) {
    V change = splat(0), size = splat(0);
    run_dual(worker, l, &tangents->rates, block);
    tangents->solve(worker->probe, &worker->stepper, l);
    for (int i = 0; i < model->n_states; i++) {
      const V correction = model->differential[i] ? splat(0) : worker->probe[model->d + i];
      change += absolute(correction);
      size += absolute(block->cells[i] += correction);
    }
    if (!lanes_where(~(change <= 1e-9 * size))) return;
  }
  worker->lanes[l].status = UQSA_NO_ALGEBRAIC_SOLUTION;
}

static void constrain_all(Worker *worker, int l) {
  refresh(worker);
  if (model->has_algebraic) model->newton(worker->w, &worker->stepper);
  EACH_BLOCK(b, worker->lanes + l) constrain(worker, l, worker->lanes[l].blocks + b);
}

/* Carries the tangents to the instant that has the tangents `shifts[b * stride]`, or 0 if NULL. */
static void shift_tangents(Worker *worker, int l, const void *shifts, size_t stride) {
  int moved = 0;
  EACH_BLOCK(b, worker->lanes + l) {
    Block *block = worker->lanes[l].blocks + b;
    const V shift = shifts ? load((const double *)shifts + (size_t)b * stride * LANES) : splat(0);
    if (!lanes_where(shift != block->shift)) continue;
    if (!moved++) refresh(worker), model->slopes(worker->w);
    for (int i = 0; i < model->n_states; i++)
      block->cells[i] += worker->w[model->d + i][l] * (shift - block->shift);
    block->shift = shift;
  }
  if (model->has_algebraic) constrain_all(worker, l);
}

static void shift_to_switch(Worker *worker, int l, int j) {
  shift_tangents(worker, l, worker->lanes[l].blocks[0].cells + tangents->block_size + j, block_stride());
}

/* At a root, turns the outdated modes one by one, each at its own moved instant. */
static void cross_switches(Worker *worker, int l) {
  V *w = worker->w, speeds[model->n_switches + 1], course[model->n_loaded + 1];
  Lane *lane = worker->lanes + l;
  Block along_time = {.shift = splat(1), .cells = course};
  if (!model->n_switches || !lane->run->n_directions) return;
  refresh(worker);
  model->slopes(w);
  for (int i = 0; i < model->n_loaded; i++)
    course[i] = splat(i < model->n_states ? w[model->d + i][l] : 0);
  constrain_all(worker, l);
  constrain(worker, l, &along_time);
  memcpy(speeds, run_dual(worker, l, &tangents->margins, &along_time), sizeof(V) * (size_t)model->n_switches);
  EACH_BLOCK(b, lane) {
    const V *margins = run_dual(worker, l, &tangents->margins, lane->blocks + b);
    for (int j = 0; j < model->n_switches; j++)
      lane->blocks[b].cells[tangents->block_size + j] =
          pick((margins[j] == 0) | (speeds[j] == 0), splat(0), -margins[j] / speeds[j]);
  }
  model->switches(w);
  for (int j = 0; j < model->n_switches; j++) {
    if (w[model->outcome + j][l] == w[model->mode + j][l]) continue;
    shift_to_switch(worker, l, j);
    w[model->mode + j][l] = w[model->outcome + j][l];
    worker->stale = 1;
    model->triggers(w);
    for (int e = 0; e < model->n_events; e++)
      if (w[model->trigger + e][l] == 0 || lane->triggered[e]) lane->causes[e] = 0;
      else if (!lane->causes[e]) lane->causes[e] = 1 + j;
  }
}

/* The tangent of `amount` of a cell's name, as the cell holds it. */
static V held_tangent(Worker *worker, int l, const Block *block, int cell, double amount, V tangent) {
  for (int k = 0; k < model->n_amounts; k++)
    if (model->amounts[k] == cell)
      return tangent * held_volume(worker, l, cell) +
             amount * run_dual(worker, l, &tangents->volumes, block)[k];
  return tangent;
}

/* Comes before a UQSA_SET, UQSA_MULTIPLY or UQSA_ADD. */
static void act_on_tangents(Worker *worker, int l, const uqsa_action *action, double amount) {
  EACH_BLOCK(b, worker->lanes + l) {
    const Block *block = worker->lanes[l].blocks + b;
    const V seed = seed_of(block, action->amount);
    const V held = held_tangent(worker, l, block, action->target, amount, seed);
    V *cell = block->cells + action->target;
    if (action->kind == UQSA_MULTIPLY) *cell = *cell * amount + worker->w[action->target][l] * seed;
    else *cell = action->kind == UQSA_SET ? held : *cell + held;
  }
}

/* Comes before an assignment. `saved` are the values' tangents, if they were computed earlier. */
static void assign_tangents(Worker *worker, int l, const Change *change, const double *values,
                            const double *saved) {
  const int n = change->n_targets;
  V assigned[n + 1];
  EACH_BLOCK(b, worker->lanes + l) {
    const Block *block = worker->lanes[l].blocks + b;
    const Dual *dual = tangents->values + (change - model->changes);
    if (saved) memcpy(assigned, saved + (b * (n + 1) + 1) * LANES, sizeof(V) * (size_t)n);
    else memcpy(assigned, run_dual(worker, l, dual, block), sizeof(V) * (size_t)n);
    for (int k = 0; k < n; k++)
      assigned[k] = held_tangent(worker, l, block, change->targets[k], values[k], assigned[k]);
    for (int k = 0; k < n; k++) block->cells[change->targets[k]] = assigned[k];
  }
}

/* For each block, the tangent of a triggered event's time and then those of its values. */
static double *save_tangents(Worker *worker, int l, const Change *event) {
  const size_t n = (size_t)event->n_targets, k = (size_t)(event - model->changes);
  const Lane *lane = worker->lanes + l;
  int *cause = lane->causes + k - model->n_transformations;
  if (*cause) shift_to_switch(worker, l, *cause - 1);
  *cause = 0;
  char *saved = malloc(sizeof(V) * (n + 1) * (size_t)blocks_for(lane->run->n_directions) + 1);
  if (saved) EACH_BLOCK(b, lane) {
    const Block *block = lane->blocks + b;
    const V time = block->shift + *run_dual(worker, l, tangents->delays + k, block);
    char *place = saved + sizeof(V) * (n + 1) * (size_t)b;
    memcpy(place, &time, sizeof time);
    memcpy(place + sizeof time, run_dual(worker, l, tangents->values + k, block), sizeof(V) * n);
  }
  return (double *)saved;
}

/* Ends an instant: back to the lane's own clock, and ready for the next step. */
static void resume_tangents(Worker *worker, int l) {
  const int hoisted = tangents->y - model->n_loaded;
  memset(worker->lanes[l].causes, 0, sizeof(int) * (size_t)model->n_events);
  shift_tangents(worker, l, NULL, 0);
  for (int b = 0; b < blocks_for(worker->lanes[l].run->n_dynamic); b++) {
    const Block *block = worker->lanes[l].blocks + b;
    const V *values = run_dual(worker, l, &tangents->prepare, block);
    memcpy(block->cells + model->n_loaded, values, sizeof(V) * (size_t)hoisted);
  }
}

static int tangents_stood_still(const Worker *worker, int l) {
  const V *w = worker->w;
  for (int b = 0; b < blocks_for(worker->lanes[l].run->n_dynamic); b++) {
    const V *cells = worker->lanes[l].blocks[b].cells;
    for (int i = 0; i < model->n_states; i++) {
      const V tolerance = worker->stepper.rtol * (absolute(cells[i]) + fabs(w[i][l])) + w[model->atol + i][l];
      if (lanes_where(~(absolute(cells[i] - cells[tangents->y + i]) <= 10 * tolerance))) return 0;
    }
  }
  return 1;
}
