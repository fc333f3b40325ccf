/* The small network that gives one coordinate's conditional law from the coordinates before it.
 *
 * It runs in single precision, on a tile of points at a time. Any function of the earlier coordinates makes a
 * valid flow, so rounding here costs no exactness.
 */
#pragma once
#include "vector.h"
#pragma GCC visibility push(default)
#include "flow.h"
#pragma GCC visibility pop

enum { TILE = UQSA_TILE, HIDDEN = UQSA_HIDDEN, OUTPUTS = UQSA_OUTPUTS, WIDE = HIDDEN + OUTPUTS, SINGLES = 2 * LANES };
enum { ABREAST = 8 }; /* rows of a product that are summed at once; every matrix has a multiple of them */

typedef float Singles __attribute__((vector_size(8 * LANES), aligned(4)));
typedef int32_t SingleMask __attribute__((vector_size(8 * LANES)));
typedef float Narrowed __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Row[TILE] __attribute__((aligned(64))); /* one quantity of each point */

#define AT(address) (*(Singles *)(address))
#define EACH_OF(n, rows) for (int n = 0; n < (rows) * TILE; n += SINGLES)
#define UNROLLED _Pragma("GCC unroll 8")

INLINE V widened(const float *from) { return __builtin_convertvector(*(const Narrowed *)from, V); }
INLINE void narrow(float *to, V x) { *(Narrowed *)to = __builtin_convertvector(x, Narrowed); }

/* `first` and `out` adjoin, as one product makes both. */
typedef struct {
  Row first[HIDDEN], out[OUTPUTS], second[HIDDEN], first_slope[HIDDEN], second_slope[HIDDEN];
} Activations;

/* c[m][n] is, or if `add` gains, the sum over k of a[m a_m + k a_k] b[k b_k + n], for n < TILE. */
static __attribute__((noinline)) void multiply(float *c, int c_m, const float *a, int a_m, int a_k, const float *b, int b_k,
                                               int rows, int terms, int add) {
  for (int m = 0; m < rows; m += ABREAST)
    for (int n = 0; n < TILE; n += SINGLES) {
      Singles sums[ABREAST];
      UNROLLED for (int j = 0; j < ABREAST; j++) sums[j] = add ? AT(c + (m + j) * c_m + n) : (Singles){0};
      const float *left = a + m * a_m, *right = b + n;
      for (int k = 0; k < terms; k++, left += a_k, right += b_k) {
        const Singles x = AT(right);
        UNROLLED for (int j = 0; j < ABREAST; j++) sums[j] += left[j * a_m] * x;
      }
      UNROLLED for (int j = 0; j < ABREAST; j++) AT(c + (m + j) * c_m + n) = sums[j];
    }
}

INLINE Singles positive_part(Singles x) { return (Singles)((SingleMask)x & (x > 0)); }

/* A hinge that is rounded between -1 and 1: a rate does nothing until it passes a threshold. */
INLINE void bend(float *units, float *slopes) {
  EACH_OF(n, HIDDEN) {
    const Singles beyond = positive_part(AT(units + n) - 1), within = positive_part(AT(units + n) + 1) - beyond;
    AT(units + n) = within * within * 0.25f + beyond;
    AT(slopes + n) = within * 0.5f;
  }
}

INLINE int n_inputs(int i) { return 2 * i + 1; }
INLINE int64_t second_layer(const uqsa_flow *flow, int i) { return flow->starts[i + 1] - HIDDEN * WIDE; }

static void activate(const uqsa_flow *flow, int i, Row *inputs, Activations *net) {
  const float *second = flow->weights + second_layer(flow, i), *last = second + HIDDEN * HIDDEN;
  multiply((float *)net, TILE, flow->weights + flow->starts[i], 1, WIDE, (float *)inputs, TILE, WIDE, n_inputs(i), 0);
  float *first = (float *)net->first, *units = (float *)net->second;
  bend(first, (float *)net->first_slope);
  for (int n = 0; n < TILE; n++) net->first[0][n] = 1, net->first_slope[0][n] = 0; /* for the second's constants */
  multiply(units, TILE, second, 1, HIDDEN, first, TILE, HIDDEN, HIDDEN, 0);
  bend(units, (float *)net->second_slope);
  EACH_OF(n, HIDDEN) AT(units + n) += AT(first + n);
  multiply((float *)net->out, TILE, last, 1, OUTPUTS, units, TILE, OUTPUTS, HIDDEN, 1);
}

/* To a matrix of weights' gradient, with `width` columns, adds the products of its inputs and the slopes by its outputs. */
static void add_products(float *gradient, int width, Row *inputs, int rows, Row *slopes, int columns) {
  for (int first = 0; first < columns; first += TILE) {
    Row transposed[TILE];
    for (int j = 0; j < TILE; j++)
      for (int n = 0; n < TILE; n++) transposed[n][j] = slopes[first + j][n];
    multiply(gradient + first, width, (float *)inputs, TILE, 1, (float *)transposed, TILE, rows, TILE, 1);
  }
}

/* `net->out` holds the slopes by the outputs. The activations are used up. */
static void backpropagate(const uqsa_flow *flow, int i, Row *inputs, Activations *net, float *gradient) {
  const int64_t second = second_layer(flow, i), last = second + HIDDEN * HIDDEN;
  float *by_units = (float *)net->second, *by_second = (float *)net->second_slope;
  add_products(gradient + last, OUTPUTS, net->second, HIDDEN, net->out, OUTPUTS);
  multiply(by_units, TILE, flow->weights + last, OUTPUTS, 1, (float *)net->out, TILE, HIDDEN, OUTPUTS, 0);
  EACH_OF(n, HIDDEN) AT(by_second + n) *= AT(by_units + n);
  add_products(gradient + second, HIDDEN, net->first, HIDDEN, net->second_slope, HIDDEN);
  multiply(by_units, TILE, flow->weights + second, HIDDEN, 1, by_second, TILE, HIDDEN, HIDDEN, 1);
  EACH_OF(n, HIDDEN) AT((float *)net->first + n) = AT(by_units + n) * AT((float *)net->first_slope + n);
  add_products(gradient + flow->starts[i], WIDE, inputs, (int)(second - flow->starts[i]) / WIDE, (Row *)net, WIDE);
}
