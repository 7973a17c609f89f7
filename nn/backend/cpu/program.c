// A list of calls, planned once and run in a loop.
#include "base/log.h"
#include "base/text.h"
#include "nn/backend/cpu/convolution.h"

#include <omp.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

typedef struct {
    Call call;
    const Kernel *kernel; // or else the rest
    const Method *method;
    Plan *plan;
    size_t packed_at;
} Step;

struct Program {
    Context context;
    Workspace work;
    Step *steps;
    int count;
    bool trains; // then weights are packed just before each use, all into the same memory
    char *packed;
};

#ifdef __x86_64__
enum { FLUSH_DENORMALS = 0x8040 };

static unsigned long float_mode(void) {
    return _mm_getcsr();
}

static void set_float_mode(unsigned long mode) {
    _mm_setcsr(mode);
}
#else
enum { FLUSH_DENORMALS = 1 << 24 };

static unsigned long float_mode(void) {
    unsigned long mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(unsigned long mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#endif

static void set_float_mode_everywhere(unsigned long mode) {
#pragma omp parallel
    set_float_mode(mode);
}

// Sparsity drives whole channels towards zero, and arithmetic on denormals is many times slower.
// Returns the mode to put back.
static unsigned long prepare_threads(const Program *program) {
    unsigned long mode = float_mode();
    omp_set_num_threads(program->work.threads);
    set_float_mode_everywhere(mode | FLUSH_DENORMALS);
    return mode;
}

static bool plan_step(const Cpu *cpu, const Workspace *work, Step *step, Error *error) {
    OpKind kind = step->call.kind;
    if (kind == OP_CONV || kind == OP_CONV_INPUT_GRADIENT || kind == OP_CONV_WEIGHT_GRADIENT)
        step->plan = convolution_plan(cpu, &step->call, work, &step->method);
    else
        step->kernel = cpu->kernels->of_kind[kind];
    return step->plan || step->kernel || FAIL(error, "%s: the CPU has no kernel of kind %d", step->call.name, kind);
}

static size_t step_scratch_size(const Step *step, const Workspace *work) {
    if (step->plan)
        return step->plan->scratch_size;
    return step->kernel->scratch_size ? step->kernel->scratch_size(&step->call, work) : 0;
}

static bool plan_program(Cpu *cpu, Program *program, Error *error) {
    size_t scratch_size = 0, packed_size = 0;
    for (int i = 0; i < program->count; i++) {
        Step *step = &program->steps[i];
        if (!plan_step(cpu, &program->work, step, error))
            return false;
        size_t needed = step_scratch_size(step, &program->work);
        scratch_size = GREATER(scratch_size, needed);
        step->packed_at = program->trains ? 0 : packed_size;
        if (step->plan)
            packed_size = GREATER(packed_size, step->packed_at + whole_lines(step->plan->packed_size));
    }
    program->packed = cpu_allocate(&cpu->device, packed_size, error);
    program->work.scratch = cpu_allocate(&cpu->device, scratch_size, error);
    return program->packed && program->work.scratch;
}

Program *cpu_compile(Device *device, const Context *context, const Call *calls, int count, Error *error) {
    Cpu *cpu = (Cpu *)device;
    Program *program = NEW(Program, 1);
    program->context = *context;
    program->work = (Workspace){cpu->kernels, &program->context, cpu->threads, cpu->byte_dot, NULL};
    program->steps = NEW(Step, count);
    program->count = count;
    for (int i = 0; i < count; i++) {
        program->steps[i].call = calls[i];
        program->steps[i].call.name = text_format("%s", calls[i].name ? calls[i].name : "");
        program->trains |= calls[i].kind == OP_OPTIMIZE;
    }
    omp_set_num_threads(cpu->threads); // oneDNN plans for this many
    if (plan_program(cpu, program, error))
        return program;
    cpu_free_program(program);
    return NULL;
}

static bool method_failed(const Step *step, Error *error) {
    return FAIL(error, "%s: the convolution failed in %s", step->call.name, step->method->name);
}

static bool pack_step(const Program *program, const Step *step, Error *error) {
    return !step->plan || !step->plan->packed_size ||
           step->method->pack(step->plan, &program->work, program->packed + step->packed_at) ||
           method_failed(step, error);
}

bool cpu_load_weights(Program *program, Error *error) {
    unsigned long mode = prepare_threads(program);
    bool ok = true;
    for (int i = 0; ok && !program->trains && i < program->count; i++)
        ok = pack_step(program, &program->steps[i], error);
    set_float_mode_everywhere(mode);
    return ok;
}

static bool run_step(const Program *program, const Step *step, Error *error) {
    if (step->kernel) {
        step->kernel->run(&step->call, &program->work);
        return true;
    }
    if (program->trains && !pack_step(program, step, error))
        return false;
    return step->method->run(step->plan, &program->work, program->packed + step->packed_at) ||
           method_failed(step, error);
}

bool cpu_run(Program *program, double *seconds, Error *error) {
    unsigned long mode = prepare_threads(program);
    Team *team = program->context.sharing.team;
    bool ok = true;
    for (int i = 0; ok && i < program->count; i++) {
        double start = seconds ? clock_seconds() : 0;
        ok = run_step(program, &program->steps[i], error);
        if (team)
            team->advance(team);
        if (seconds)
            seconds[i] += clock_seconds() - start;
    }
    set_float_mode_everywhere(mode);
    return ok;
}

void cpu_free_program(Program *program) {
    if (!program)
        return;
    for (int i = 0; i < program->count; i++) {
        if (program->steps[i].plan)
            program->steps[i].method->free(program->steps[i].plan);
        free((char *)program->steps[i].call.name);
    }
    cpu_release(NULL, program->packed);
    cpu_release(NULL, program->work.scratch);
    free(program->steps);
    free(program);
}
