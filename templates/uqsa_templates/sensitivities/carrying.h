/* The tangents' part in pools.h and equilibria.h. */

static void note_total_tangents(Worker *worker, int l) {
  EACH_BLOCK(b, worker->lanes + l) {
    const Block *block = worker->lanes[l].blocks + b;
    const V *sums = run_dual(worker, l, &tangents->pools, block);
    for (int i = 0; i < model->n_dependent; i++) {
      const V size = absolute(sums[i]) + worker->w[model->pool + i][l];
      block->totals[i] = renewed(block->totals[i], block->cells[i] - sums[i], size);
    }
  }
}

static void rebalance_tangents(Worker *worker, int l, int i) {
  EACH_BLOCK(b, worker->lanes + l) {
    const Block *block = worker->lanes[l].blocks + b;
    block->cells[i] = block->totals[i] + run_dual(worker, l, &tangents->pools, block)[i];
  }
}

/* Steps change the tangents of the states, and the last cell of a block, which is their peak. */
INLINE size_t carried_tangent_bytes(const Lane *lane) {
  return sizeof(V) * (size_t)(blocks_for(lane->run->n_dynamic) * (model->n_states + 1));
}

static void keep_tangents(const Lane *lane, double *copy) {
  for (int b = 0; b < blocks_for(lane->run->n_dynamic); b++)
    for (int i = 0; i <= model->n_states; i++, copy += LANES)
      memcpy(copy, lane->blocks[b].cells + (i < model->n_states ? i : tangents->block_size - 1), sizeof(V));
}

static void recall_tangents(const Lane *lane, const double *copy) {
  for (int b = 0; b < blocks_for(lane->run->n_dynamic); b++)
    for (int i = 0; i <= model->n_states; i++, copy += LANES)
      lane->blocks[b].cells[i < model->n_states ? i : tangents->block_size - 1] = load(copy);
}
