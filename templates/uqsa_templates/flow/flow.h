/* The contract of the sampler's library, which is the same for every model: an autoregressive flow, its
 * training, and the moves of chains. Like uqsa.h it is a source of cffi's declarations.
 *
 * Points are rows [n][size]. The caller owns all memory. A function that returns a number returns 0 if it
 * has run out of memory or time.
 */
#ifndef UQSA_FLOW_H
#define UQSA_FLOW_H
#include "uqsa.h"

/* Points that the network takes at once; its width; and the logistic distributions in a conditional. */
enum { UQSA_TILE = 16, UQSA_HIDDEN = 32, UQSA_OUTPUTS = 16, UQSA_COMPONENTS = 5 };

/* All but `order` are in the flow's order of the coordinates. A network's weights are [inputs][HIDDEN + OUTPUTS],
 * [HIDDEN][HIDDEN] and [HIDDEN][OUTPUTS]. Its inputs are 1, and then each earlier coordinate and its residual. */
typedef struct {
  int64_t size;
  const int64_t *order;
  const double *centre, *scale; /* the others are in these units */
  const double *lower, *upper;
  const double *lines;          /* [size][size] the regression of each coordinate on the earlier ones ... */
  const double *spread;         /* ... and the deviation about it, which is the unit of a residual */
  const int64_t *starts;        /* [size + 1] of each coordinate's weights */
  float *weights;
} uqsa_flow;

/* From points to their images, which the flow takes to be standard normal, or back if `inverse`.
 * The log-density is NaN where the flow cannot be inverted. */
int32_t uqsa_transport(const uqsa_flow *flow, int64_t n, const double *from, double *to, double *log_q, int32_t inverse);

typedef struct {
  int64_t n_steps, batch;
  const int64_t *rows;  /* [n_steps][batch] */
  const double *rates;  /* [n_steps] */
  const double *points;
  const double *log_density; /* of the target, or NULL to maximise the likelihood of the points */
  const double *log_q;       /* of the flow when each was found */
  double level, below, above; /* see training.h */
  float *means, *squares;     /* Adam's, like the weights ... */
  int64_t age;                /* ... after so many steps */
} uqsa_lesson;

int32_t uqsa_train(const uqsa_flow *flow, uqsa_lesson *lesson);

/* With y = factor x, or its exponential if `raised`, a coordinate adds to the log-prior
 * -normal (y - centre)^2 / 2 - laplace |y - centre|, and factor x too if it is raised. */
typedef struct {
  double lower, upper, factor, centre, normal, laplace;
  int32_t raised, logged; /* x is ln theta, and not theta */
} uqsa_marginal;

/* A model's kernel, with a batch that has room for all chains. */
typedef struct {
  uqsa_batch *batch;
  int32_t (*begin)(uqsa_batch *);
  uqsa_worker *(*create)(uqsa_batch *);
  int32_t (*advance)(uqsa_worker *, int64_t);
  void (*destroy)(uqsa_worker *);
  void (*end)(uqsa_batch *);
  int64_t slice;   /* steps between two looks at the clock */
  int64_t *counts; /* by uqsa_status, of the evaluations */
} uqsa_solver;

enum uqsa_move { UQSA_INDEPENDENT, UQSA_CRANK_NICOLSON, UQSA_BLOCK, UQSA_LATENT_AXIS, UQSA_AXIS, UQSA_MOVES };

typedef struct {
  double *x, *z, *log_q;
  double *log_factors; /* [n][2] the log-prior and the log-likelihood */
} uqsa_states;

typedef struct {
  const uqsa_flow *flow;
  int64_t n;
  uqsa_states now, proposed;
  double *hastings;    /* [n] what a proposal adds to the logarithm of the ratio of the weights */
  uint64_t *random;    /* [n][4] */
  const double *sizes; /* [UQSA_MOVES] of the steps */
  double stuck;        /* the log-weight above which a chain's jumps count as gain */
  double *tallies;     /* [3][UQSA_MOVES] proposals, acceptances, gain */
  const uqsa_marginal *marginals; /* [size] */
  double constant, floor;         /* of the log-prior; no proposal below the floor is simulated */
  double *theta;                  /* the proposals that the prior allows, ... */
  int64_t *rows;                  /* ... and whose they are */
} uqsa_chains;

/* A step of all chains is: uqsa_propose, the proposals' `log_factors`, uqsa_accept.
 * uqsa_prior fills in the log-prior, `theta` and `rows`, and returns how many those are. */
int32_t uqsa_propose(uqsa_chains *chains, int32_t move);
int64_t uqsa_prior(uqsa_chains *chains);
void uqsa_accept(uqsa_chains *chains, int32_t move);

/* Makes the `moves` so many `times`. After each turn, `trace` [times][n][size + 2] gets the points and log_factors. */
int32_t uqsa_sweep(uqsa_chains *chains, uqsa_solver *solver, const int32_t *moves, int64_t n_moves, int64_t times,
                   double *trace, double seconds);

#endif
