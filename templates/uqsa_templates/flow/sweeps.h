/* Whole sweeps without Python, for independent priors and a likelihood that the model's kernel sums. */
#pragma once
#include <time.h>

#include "moves.h"

int64_t uqsa_prior(uqsa_chains *chains) {
  const int64_t p = chains->flow->size;
  int64_t count = 0;
  for (int64_t c = 0; c < chains->n; c++) {
    double *factors = chains->proposed.log_factors + 2 * c, sum = chains->constant;
    for (int64_t i = 0; i < p; i++) {
      const uqsa_marginal *prior = chains->marginals + i;
      const double x = chains->proposed.x[c * p + i], scaled = prior->factor * x;
      const double offset = (prior->raised ? exp(scaled) : scaled) - prior->centre;
      sum += (prior->raised ? scaled : 0) - prior->normal * offset * offset / 2 - prior->laplace * fabs(offset);
      if (!(prior->lower <= x && x <= prior->upper)) sum = -INFINITY;
      chains->theta[count * p + i] = prior->logged ? exp(x) : x;
    }
    factors[0] = factors[1] = -INFINITY;
    if (isfinite(sum) && sum > chains->floor) factors[0] = sum, chains->rows[count++] = c;
  }
  return count;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int evaluate(uqsa_chains *chains, uqsa_solver *solver, double deadline) {
  uqsa_batch *batch = solver->batch;
  if (!(batch->n_vectors = uqsa_prior(chains))) return 1;
  memset(batch->outcomes, 0, (size_t)(batch->n_vectors * batch->plan->n_runs) * sizeof(uqsa_outcome));
  if (!solver->begin(batch)) return 0;
  uqsa_worker *worker = solver->create(batch);
  int unfinished = 1;
  while (worker && unfinished && now() < deadline) unfinished = solver->advance(worker, solver->slice);
  if (worker) solver->destroy(worker);
  solver->end(batch);
  for (int64_t v = 0; v < batch->n_vectors && !unfinished; v++) {
    chains->proposed.log_factors[2 * chains->rows[v] + 1] = fmax(batch->log_likelihood[v], -INFINITY);
    solver->counts[batch->status[v]]++;
  }
  return !unfinished;
}

int32_t uqsa_sweep(uqsa_chains *chains, uqsa_solver *solver, const int32_t *moves, int64_t n_moves, int64_t times,
                   double *trace, double seconds) {
  const int64_t p = chains->flow->size;
  const double deadline = now() + seconds;
  for (int64_t turn = 0; turn < times; turn++) {
    for (int64_t k = 0; k < n_moves; k++) {
      if (!uqsa_propose(chains, moves[k]) || !evaluate(chains, solver, deadline)) return 0;
      uqsa_accept(chains, moves[k]);
    }
    for (int64_t c = 0; c < chains->n; c++, trace += p + 2) {
      memcpy(trace, chains->now.x + c * p, (size_t)p * sizeof(double));
      memcpy(trace + p, chains->now.log_factors + 2 * c, 2 * sizeof(double));
    }
  }
  return 1;
}
