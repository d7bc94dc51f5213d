/* N-Queens on one core with Takahashi's pruning: the baseline of tools/benchmarks/queens.py.
 *
 * Bitboards, depth first, and only the smallest of each solution's eight images is counted. A queen in
 * a corner leaves just the reflection in the diagonal to rule out. Otherwise the top queen is the one
 * nearest a corner, which confines the queens of the other three edges.
 *
 * Prints: solutions, unique solutions, seconds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int last, margin;
static uint32_t everything, sides, bottom_allowed, queen[32];
static uint64_t solutions, unique;

/* The sign of (this board) - (this board after `turns` quarter turns), compared row by row. */
static int compare_turned(int turns)
{
    int column[32], turned[32];
    for (int row = 0; row <= last; row++)
        column[row] = __builtin_ctz(queen[row]);
    for (int row = 0; row <= last; row++) {
        if (turns == 1) turned[last - column[row]] = row;
        if (turns == 2) turned[last - row] = last - column[row];
        if (turns == 3) turned[column[row]] = last - row;
    }
    for (int row = 1; row <= last; row++)
        if (column[row] != turned[row])
            return column[row] - turned[row];
    return 0;
}

/* A turned board can be smaller only if it has the same top row, which one look tells. */
static void classify(void)
{
    int ties[4] = {0, queen[margin] == 1u << last, queen[last] == 1u << (last - margin), queen[last - margin] == 1};
    int images = 8;
    for (int turns = 1; turns <= 3 && images == 8; turns++) {
        int order = ties[turns] ? compare_turned(turns) : -1;
        if (order > 0) return;
        if (order == 0) images = 2 * turns;
    }
    solutions += images;
    unique++;
}

static void from_corner(int row, uint32_t left, uint32_t down, uint32_t right)
{
    uint32_t open = everything & ~(left | down | right);
    if (row == last) {
        if (open) solutions += 8, unique++;
        return;
    }
    if (row < margin) open &= ~2u;
    while (open) {
        uint32_t bit = open & -open;
        open ^= bit;
        from_corner(row + 1, (left | bit) << 1, down | bit, (right | bit) >> 1);
    }
}

static void from_edge(int row, uint32_t left, uint32_t down, uint32_t right)
{
    uint32_t open = everything & ~(left | down | right);
    if (row == last) {
        if (open & bottom_allowed) queen[row] = open, classify();
        return;
    }
    if (row < margin) {
        open &= ~sides;
    } else if (row == last - margin) { /* the last row in which a side can get its queen */
        if (!(down & sides)) return;
        if ((down & sides) != sides) open &= sides;
    }
    while (open) {
        uint32_t bit = queen[row] = open & -open;
        open ^= bit;
        from_edge(row + 1, (left | bit) << 1, down | bit, (right | bit) >> 1);
    }
}

int main(int argc, char **argv)
{
    int n = argc == 2 ? atoi(argv[1]) : 0;
    if (n < 5 || n > 27) return fputs("usage: queens_baseline N, from 5 to 27\n", stderr), 2;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    last = n - 1, everything = (1u << n) - 1, sides = 1u | 1u << last;
    for (margin = 2; margin < last; margin++) {
        uint32_t bit = 1u << margin;
        from_corner(2, (2 | bit) << 1, 1 | bit, bit >> 1);
    }
    for (margin = 1; margin < last - margin; margin++) {
        uint32_t bit = queen[0] = 1u << margin;
        bottom_allowed = everything >> margin & everything << margin;
        from_edge(1, bit << 1, bit, bit >> 1);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    double seconds = (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9;
    printf("%llu %llu %.6f\n", (unsigned long long)solutions, (unsigned long long)unique, seconds);
}
