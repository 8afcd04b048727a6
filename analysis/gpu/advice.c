#include "analysis/gpu/advice.h"

#include "analysis/text/format.h"
#include "analysis/text/strbuf.h"

/* Parts are of the time from each GPU's first work to its last, so start-up does not hide them. */
static const double MIN_COPY_PART = 0.05, MIN_TINY_PART = 0.05, MIN_GAP_PART = 0.2;
static const double MIN_COPY_NS = 1e6, MIN_GAPS_NS = 10e6;
static const double MAX_MISSING_PART = 0.01; /* of the records: missing work looks like a gap */

enum {
    MIN_TINY = 1000
};

static void advise_on_copies(struct hp_strbuf *buffer, const struct hp_durations *copies,
                             double active_ns, const char *kind, const char *fix)
{
    if ((double)copies->ns < HP_MAX(MIN_COPY_PART * active_ns, MIN_COPY_NS))
        return;
    hp_strbuf_begin_sentence(buffer, "Copies that are");
    hp_strbuf_add(buffer, " %s take %s in %s; %s.", kind, hp_format_time((double)copies->ns).text,
                  hp_format_count(copies->count, "transfer").text, fix);
}

static void advise_on_launches(struct hp_strbuf *buffer, const struct hp_gpu_totals *totals,
                               double active_ns)
{
    if (totals->tiny < MIN_TINY || totals->tiny < totals->kernels.count / 2 ||
        (double)totals->tiny * HP_TINY_KERNEL_NS < MIN_TINY_PART * active_ns)
        return;
    hp_strbuf_begin_sentence(buffer, "Of");
    hp_strbuf_add(buffer,
                  " %s, %s are launched singly and tiny: under %s, which is about what a launch "
                  "costs; fuse them or use "
                  "a CUDA graph.",
                  hp_format_count(totals->kernels.count, "kernel").text,
                  hp_format_number(totals->tiny).text, hp_format_time(HP_TINY_KERNEL_NS).text);
}

static void advise_on_gaps(struct hp_strbuf *buffer, const struct hp_gpu_totals *totals,
                           double active_ns, const struct hp_call_tree *tree)
{
    double missing = (double)totals->lost + (double)totals->untimed;
    double seen = (double)totals->kernels.count + (double)totals->copies.count;
    if ((double)totals->long_gaps_ns < HP_MAX(MIN_GAP_PART * active_ns, MIN_GAPS_NS) ||
        missing > MAX_MISSING_PART * seen)
        return;
    hp_strbuf_begin_sentence(buffer, totals->gpus == 1 ? "The GPU is" : "The GPUs are");
    hp_strbuf_add(buffer, " idle in long gaps, of up to %s, for %.0f%% of the time",
                  hp_format_time((double)totals->longest_gap_ns).text,
                  100 * (double)totals->long_gaps_ns / active_ns);
    struct hp_gpu *gpus = hp_gpus_create(tree->query);
    struct hp_idle_causes causes;
    hp_idle_causes_init(&causes, tree->query, gpus, false);
    if (causes.all.count && totals->idle_ns > 0) {
        const struct hp_site *site = &causes.all.items[causes.by_time.items[0].index].site;
        hp_strbuf_add(buffer, "; for %.0f%% of the idle time the CPU is in ",
                      100 * (double)site->self_ns / (double)totals->idle_ns);
        hp_strbuf_add_owned(buffer, hp_site_describe(site, tree));
    }
    hp_strbuf_add(buffer, ".");
    hp_idle_causes_deinit(&causes);
    hp_gpus_destroy(gpus, tree->query);
}

char *hp_gpu_advise(const struct hp_gpu_totals *totals, const struct hp_call_tree *tree)
{
    struct hp_strbuf buffer = {0};
    double active_ns = (double)totals->busy_ns + (double)totals->idle_ns;
    if (active_ns > 0) {
        advise_on_gaps(&buffer, totals, active_ns, tree);
        advise_on_copies(&buffer, &totals->pageable, active_ns, "from or to pageable memory",
                         "pinned memory (cudaMallocHost) is faster");
        advise_on_copies(&buffer, &totals->synchronous, active_ns, "synchronous",
                         "cudaMemcpyAsync would let the CPU and other streams go on");
        advise_on_launches(&buffer, totals, active_ns);
    }
    return hp_strbuf_take(&buffer);
}

char *hp_gpu_describe_use(const struct hp_call_tree *tree)
{
    struct hp_gpu_totals totals = hp_gpu_totals_of(tree);
    if (!totals.any)
        return hp_strdup("");
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", hp_format_count(totals.gpus, "device").text);
    if (totals.busy_ns)
        hp_strbuf_add(&buffer, ", busy for %.1f%% of the time from first to last work",
                      hp_gpu_busy_percent(&totals));
    const struct {
        const struct hp_durations *time;
        const char *noun;
    } parts[] = {{&totals.kernels, "kernel"},
                 {&totals.communication, "NCCL communication kernel"},
                 {&totals.copies, "transfer"}};
    for (size_t i = 0; i < HP_COUNT_OF(parts); i++) {
        if (parts[i].time->count)
            hp_strbuf_add(&buffer, "; %s",
                          hp_format_count(parts[i].time->count, parts[i].noun).text);
        if (parts[i].time->count && parts[i].time == &totals.copies)
            hp_strbuf_add(&buffer, " of %s", hp_format_bytes((double)totals.bytes).text);
        if (parts[i].time->timed)
            hp_strbuf_add(&buffer, " in %s", hp_format_time((double)parts[i].time->ns).text);
    }
    hp_strbuf_add(&buffer, "; CUDA calls take %s of the compute time",
                  hp_format_time((double)totals.cuda_ns).text);
    if (totals.lost)
        hp_strbuf_add(&buffer, "; %s lost", hp_format_count(totals.lost, "record").text);
    return hp_strbuf_take(&buffer);
}
