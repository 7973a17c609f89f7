// Streams, events and graphs. Nothing runs until the host waits for it. Other streams then run, by turns, as late or
// as early as their events allow, so that a missing wait spoils the result.
#include "tests/cuda/runtime.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

struct Line;
typedef std::vector<std::shared_ptr<Line>> Lines;

// The point after a line's first `count` steps.
struct Mark {
    std::shared_ptr<Line> line;
    size_t count;
};

struct Step {
    Mark awaited;
    std::function<void()> work;
};

struct Line {
    std::deque<Step> steps;
    size_t done;
};

// A line for each stream that was captured, the origin's first.
struct Graph {
    Lines lines;
    std::vector<cudaStream_t> capturing;
    int launches;

    // Lines that wait for each other would keep each other alive.
    ~Graph() {
        for (const auto &line : lines)
            line->steps.clear();
    }
};

struct CUgraph_st {
    std::shared_ptr<Graph> graph;
};

struct CUstream_st {
    std::shared_ptr<Line> own, line; // they differ during a capture
    std::shared_ptr<Graph> capture;
};

struct CUevent_st {
    Mark mark;
    std::shared_ptr<Graph> capture;
    std::shared_ptr<double> time; // NULL without timing
};

static Lines stream_lines;
static double now; // in milliseconds

static bool is_reached(const Mark &mark) {
    return !mark.line || mark.line->done >= mark.count;
}

static Mark end_of(const std::shared_ptr<Line> &line) {
    return {line, line->steps.size()};
}

enum Pace { LATE, EARLY, DRY };

static void take_step(Line &line, Pace pace) {
    const Step &step = line.steps[line.done++];
    if (step.work && pace != DRY)
        step.work();
}

static void reach(const Mark &mark, const Lines &lines, Pace pace) {
    while (!is_reached(mark)) {
        for (const auto &other : lines)
            while (pace == EARLY && other != mark.line && !is_reached(end_of(other)) &&
                   is_reached(other->steps[other->done].awaited))
                take_step(*other, pace);
        reach(mark.line->steps[mark.line->done].awaited, lines, pace == DRY ? DRY : LATE);
        take_step(*mark.line, pace);
    }
}

static void play(const Graph &graph, Pace pace) {
    for (const auto &line : graph.lines)
        line->done = 0;
    reach(end_of(graph.lines[0]), graph.lines, pace);
}

// The pace changes with each wait that has something to wait for. Finished steps give up what they hold.
static cudaError_t await(const Mark &mark) {
    static int turn;
    if (!is_reached(mark))
        reach(mark, stream_lines, turn++ % 2 ? EARLY : LATE);
    for (const auto &line : stream_lines)
        for (size_t i = line->done; i-- && (line->steps[i].work || line->steps[i].awaited.line);)
            line->steps[i] = {};
    return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, float milliseconds) {
    stream->line->steps.push_back({{}, [=] {
                                       work();
                                       now += milliseconds;
                                   }});
    return cudaSuccess;
}

void shim_enqueue(cudaStream_t stream, void (*work)(const void *), const void *argument, size_t size,
                  float milliseconds) {
    std::vector<char> copy((const char *)argument, (const char *)argument + size);
    auto call = [=] { work(copy.data()); };
    enqueue(stream, call, milliseconds);
}

cudaError_t cudaDeviceSynchronize(void) {
    for (const auto &line : stream_lines)
        await(end_of(line));
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int) {
    stream_lines.push_back(std::make_shared<Line>());
    *stream = new CUstream_st{stream_lines.back(), stream_lines.back(), NULL};
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return stream->capture ? refuse(cudaErrorStreamCaptureUnsupported) : await(end_of(stream->own));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    await(end_of(stream->own));
    stream_lines.erase(std::find(stream_lines.begin(), stream_lines.end(), stream->own));
    delete stream;
    return cudaSuccess;
}

static void join_capture(cudaStream_t stream, const std::shared_ptr<Graph> &graph) {
    stream->capture = graph;
    stream->line = std::make_shared<Line>();
    graph->lines.push_back(stream->line);
    graph->capturing.push_back(stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    if (!event->mark.line)
        return cudaSuccess;
    if (!stream->capture && event->capture && !event->capture->capturing.empty())
        join_capture(stream, event->capture);
    if (stream->capture != event->capture)
        return refuse(cudaErrorStreamCaptureIsolation);
    stream->line->steps.push_back({event->mark, NULL});
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    *event = new CUevent_st{{}, NULL, flags & cudaEventDisableTiming ? NULL : std::make_shared<double>()};
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, 0);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (event->time && !stream->capture)
        stream->line->steps.push_back({{}, [time = event->time] { *time = now; }});
    event->mark = end_of(stream->line);
    event->capture = stream->capture;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return event->capture ? refuse(cudaErrorStreamCaptureUnsupported) : await(event->mark);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    for (cudaEvent_t event : {start, end}) {
        if (!event->time || !event->mark.line || event->capture)
            return refuse(cudaErrorInvalidValue);
        if (!is_reached(event->mark))
            return refuse(cudaErrorNotReady);
    }
    *milliseconds = (float)(*end->time - *start->time);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    if (stream->capture)
        return refuse(cudaErrorStreamCaptureUnsupported);
    join_capture(stream, std::make_shared<Graph>());
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *captured) {
    std::shared_ptr<Graph> graph = stream->capture;
    if (!graph || graph->capturing[0] != stream)
        return refuse(cudaErrorInvalidValue);
    for (cudaStream_t member : graph->capturing)
        *member = {member->own, member->own, NULL};
    graph->capturing.clear();
    play(*graph, DRY);
    for (const auto &line : graph->lines)
        if (!is_reached(end_of(line)))
            return refuse(cudaErrorStreamCaptureUnjoined);
    *captured = new CUgraph_st{graph};
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long) {
    *instance = new CUgraph_st(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) {
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
    return enqueue(stream, [graph = instance->graph] { play(*graph, graph->launches++ % 2 ? EARLY : LATE); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
    return cudaGraphDestroy(instance);
}
