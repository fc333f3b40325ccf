/* A coordinate's law given the earlier ones: a mixture of logistic distributions, each cut off at the bounds.
 *
 * So a ridge that is straight in the parameters' logarithms stays straight up to the prior's walls, and a
 * parameter can be pinned in one arm of the posterior and free in another. A lane is a point.
 */
#pragma once
#include "elementary.h"
#include "perceptron.h"

#define EACH_COMPONENT(k) for (int k = 0; k < UQSA_COMPONENTS; k++)
enum { WEIGHTS = 0, MEANS = UQSA_COMPONENTS, SCALES = 2 * UQSA_COMPONENTS }; /* among the network's outputs */

#define FAR 300 /* an exponent whose square is still a double */

typedef struct {
  V weight; /* divided by `mass` */
  V mean, rate;
  V low, high;    /* how many scales each bound lies beyond the mean, on the side that it cuts off; mostly negative */
  V below, above; /* the mass that they cut off, ... */
  V mass;         /* ... and what they leave */
} Component;

INLINE V clamped(V x, double low, double high) { return smaller(splat(high), larger(splat(low), x)); }

static void read_law(Component *law, Row *out, int n, V lower, V upper) {
  const int bounded = lanes_where((lower > -INFINITY) | (upper < INFINITY)) != 0;
  V total = {0};
  EACH_COMPONENT(k) {
    Component *c = law + k;
    total += c->weight = exponential(clamped(widened(out[WEIGHTS + k] + n), -30, 30));
    c->rate = exponential(-clamped(widened(out[SCALES + k] + n), -12, 4));
    c->mean = widened(out[MEANS + k] + n);
    c->low = c->high = c->below = c->above = splat(0), c->mass = splat(1);
    if (!bounded) continue;
    const V reach = 10 / c->rate; /* further out, the same exponential tail would only lose digits */
    c->mean = smaller(upper + reach, larger(lower - reach, c->mean));
    c->low = larger(splat(-FAR), (lower - c->mean) * c->rate), c->high = larger(splat(-FAR), (c->mean - upper) * c->rate);
    const V a = exponential(c->low), b = exponential(c->high), both = 1 / ((1 + a) * (1 + b));
    c->below = a * (1 + b) * both, c->above = b * (1 + a) * both, c->mass = (1 - a * b) * both;
  }
  EACH_COMPONENT(k) law[k].weight /= total * law[k].mass;
}

/* The logit of the distribution function, and its slope. */
static V log_odds(const Component *law, V x, V *slope) {
  V less = {0}, more = {0}, density = {0};
  EACH_COMPONENT(k) {
    const Component *c = law + k;
    const V odds = exponential(clamped((x - c->mean) * c->rate, -FAR, FAR)), down = 1 / (1 + odds), up = odds * down;
    less += c->weight * (up * (1 - c->below) - down * c->below);
    more += c->weight * (down * (1 - c->above) - up * c->above);
    density += c->weight * c->rate * up * down;
  }
  less = larger(splat(1e-150), less), more = larger(splat(1e-150), more);
  *slope = density / (less * more);
  return logarithm(less / more);
}

#define SOLVED 1e-7 /* of the log-odds */

/* The inverse of `log_odds`, by Newton's method between the components' own quantiles. The slope is NaN if it fails. */
static V quantile(const Component *law, V wanted, V *slope) {
  const V against = exponential(-wanted), share = 1 / (1 + against);
  V low = splat(INFINITY), high = -low, x = {0};
  EACH_COMPONENT(k) {
    const Component *c = law + k;
    const V own = c->mean + logarithm((c->below + share * c->mass) / (c->above + against * share * c->mass)) / c->rate;
    low = smaller(low, own), high = larger(high, own), x += c->weight * c->mass * own;
  }
  V last = high - low;
  for (int iteration = 0;; iteration++) {
    const V miss = log_odds(law, x, slope) - wanted;
    const Mask unsolved = ~(absolute(miss) < SOLVED), going = unsolved & (last > 1e-15);
    if (!lanes_where(going) || iteration == 100) return *slope = pick(unsolved, splat(NAN), *slope), x;
    high = pick(miss > 0, x, high), low = pick(miss < 0, x, low);
    V next = x - miss / *slope;
    next = pick((next > low) & (next < high) & (absolute(next - x) < 0.7 * last), next, (low + high) / 2);
    last = pick(going, absolute(next - x), last), x = pick(going, next, x);
  }
}

/* The log-density at x. The network's outputs become its slopes by them. */
static V score(const Component *law, V x, Row *out, int n) {
  V offset[UQSA_COMPONENTS], part[UQSA_COMPONENTS], pull[UQSA_COMPONENTS], nearest = splat(INFINITY), total = {0};
  EACH_COMPONENT(k) offset[k] = (x - law[k].mean) * law[k].rate, nearest = smaller(nearest, absolute(offset[k]));
  const V common = exponential(-nearest); /* kept apart, as it may underflow */
  EACH_COMPONENT(k) {
    const V own = exponential(nearest - absolute(offset[k])), inner = 1 / (1 + own * common);
    total += part[k] = law[k].weight * law[k].rate * own * inner * inner;
    pull[k] = pick(offset[k] > 0, 2 * inner - 1, 1 - 2 * inner);
  }
  EACH_COMPONENT(k) {
    const Component *c = law + k;
    const V share = part[k] / total, low = c->below * (1 - c->below) / c->mass, high = c->above * (1 - c->above) / c->mass;
    narrow(out[WEIGHTS + k] + n, share - c->weight * c->mass);
    narrow(out[MEANS + k] + n, share * c->rate * (pull[k] - low + high));
    /* One wild point must not undo all that was learnt. */
    narrow(out[SCALES + k] + n, share * clamped(pull[k] * offset[k] - 1 - low * c->low - high * c->high, -30, 30));
  }
  for (int k = 3 * UQSA_COMPONENTS; k < OUTPUTS; k++) narrow(out[k] + n, splat(0));
  return logarithm(total) - nearest;
}
