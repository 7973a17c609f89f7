// The machine that runs a pickle's opcodes.
#include "nn/formats/pickle.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdint.h>
#include <string.h>

enum { MOST_VALUES = 1 << 20, MOST_ITEMS = 1 << 16, DEEPEST_NESTING = 256 };

// The binary opcodes of protocols 2 to 4, under Python's names.
enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    POP = '0',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    PYTHON_NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND_ONE = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

// The first fault sticks, and steps after it work on a blank value, so that each opcode need not check each step.
typedef struct {
    Pickle *pickle;
    const uint8_t *next, *end;
    Pickled **stack, **memo, *blank;
    int height, memo_count, marks[DEEPEST_NESTING], mark_count;
    const char *fault;
} Machine;

static Pickled *fail(Machine *machine, const char *fault) {
    if (!machine->fault)
        machine->fault = fault;
    return machine->blank;
}

static const uint8_t *take(Machine *machine, uint64_t size) {
    if (size > (uint64_t)(machine->end - machine->next)) {
        fail(machine, "it ends too soon");
        return NULL;
    }
    machine->next += size;
    return machine->next - size;
}

static uint64_t take_unsigned(Machine *machine, int size) {
    const uint8_t *bytes = take(machine, size);
    uint64_t value = 0;
    for (int i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static double take_signed(Machine *machine, uint64_t size) {
    const uint8_t *bytes = take(machine, size);
    double value = 0;
    for (uint64_t i = size; bytes && i-- > 0;)
        value = i == size - 1 ? (int8_t)bytes[i] : value * 256 + bytes[i];
    return value;
}

static double take_double(Machine *machine) {
    uint64_t bits = __builtin_bswap64(take_unsigned(machine, 8));
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static char *take_text(Machine *machine, uint64_t size) {
    const uint8_t *bytes = take(machine, size);
    return text_format("%.*s", bytes ? (int)size : 0, bytes ? (const char *)bytes : "");
}

static char *take_line(Machine *machine) {
    const uint8_t *end = memchr(machine->next, '\n', (size_t)(machine->end - machine->next));
    char *line = take_text(machine, end ? (uint64_t)(end - machine->next) : UINT64_MAX);
    take(machine, 1);
    return line;
}

static void push(Machine *machine, Pickled *value) {
    if (machine->height == MOST_ITEMS)
        fail(machine, "its stack is over the limit of 65536 values");
    else
        machine->stack[machine->height++] = value;
}

static Pickled *create(Machine *machine, Pickled contents) {
    Pickled *value = duplicate(&contents, 1, sizeof contents);
    APPEND(machine->pickle->values, machine->pickle->value_count, value);
    if (machine->pickle->value_count > MOST_VALUES)
        fail(machine, "it is over the limit of 1048576 values");
    return value;
}

static void push_new(Machine *machine, Pickled contents) {
    push(machine, create(machine, contents));
}

static void push_number(Machine *machine, double number) {
    push_new(machine, (Pickled){.kind = PICKLED_NUMBER, .number = number});
}

static void push_text(Machine *machine, int length_size) {
    push_new(machine, (Pickled){.kind = PICKLED_TEXT, .text = take_text(machine, take_unsigned(machine, length_size))});
}

static void push_global(Machine *machine, const char *module, const char *name) {
    push_new(machine, (Pickled){.kind = PICKLED_GLOBAL, .text = text_format("%.100s.%.100s", module, name)});
}

// Where the top `count` values start. They must lie above the last mark.
static int start_of_top(Machine *machine, int count) {
    int floor = machine->mark_count ? machine->marks[machine->mark_count - 1] : 0;
    if (machine->height - count >= floor)
        return machine->height - count;
    fail(machine, "it takes a value that is not there");
    return machine->height;
}

static Pickled *pop(Machine *machine) {
    int start = start_of_top(machine, 1);
    return start < machine->height ? machine->stack[--machine->height] : machine->blank;
}

static Pickled *top(Machine *machine) {
    Pickled *value = pop(machine);
    push(machine, value);
    return value;
}

static int pop_mark(Machine *machine) {
    if (machine->mark_count)
        return machine->marks[--machine->mark_count];
    fail(machine, "it ends a group that it did not begin");
    return machine->height;
}

// Moves the values from `start` up into `container` or, if that is NULL, into the value below them.
static void gather(Machine *machine, int start, Pickled *container, int multiple) {
    int end = machine->height;
    machine->height = start;
    container = container ? container : top(machine);
    if ((end - start) % multiple)
        fail(machine, "it has a key without a value");
    if (container->count + end - start > MOST_ITEMS)
        fail(machine, "a list or dictionary is over the limit of 65536 items");
    for (int i = start; i < end && !machine->fault; i++)
        APPEND(container->items, container->count, machine->stack[i]);
}

static void push_tuple(Machine *machine, int start) {
    Pickled *tuple = create(machine, (Pickled){.kind = PICKLED_LIST});
    gather(machine, start, tuple, 1);
    push(machine, tuple);
}

// Python numbers what it remembers in order.
static void remember(Machine *machine, uint64_t index) {
    Pickled *value = top(machine);
    if (index < (uint64_t)machine->memo_count)
        machine->memo[index] = value;
    else if (index == (uint64_t)machine->memo_count && index < MOST_VALUES)
        APPEND(machine->memo, machine->memo_count, value);
    else
        fail(machine, "it remembers values out of order");
}

static void recall(Machine *machine, uint64_t index) {
    bool known = index < (uint64_t)machine->memo_count;
    push(machine, known ? machine->memo[index] : fail(machine, "it recalls a value that it never had"));
}

static bool step_constant(Machine *machine, int opcode) {
    switch (opcode) {
    case PYTHON_NONE:
        push_new(machine, (Pickled){.kind = PICKLED_NONE});
        return true;
    case NEWTRUE:
    case NEWFALSE:
        push_number(machine, opcode == NEWTRUE);
        return true;
    case BININT1:
    case BININT2:
        push_number(machine, (double)take_unsigned(machine, opcode == BININT1 ? 1 : 2));
        return true;
    case BININT:
    case LONG1:
        push_number(machine, take_signed(machine, opcode == BININT ? 4 : take_unsigned(machine, 1)));
        return true;
    case BINFLOAT:
        push_number(machine, take_double(machine));
        return true;
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
        push_text(machine, 1);
        return true;
    case BINUNICODE:
    case BINSTRING:
    case BINBYTES:
        push_text(machine, 4);
        return true;
    default:
        return false;
    }
}

static bool step_container(Machine *machine, int opcode) {
    switch (opcode) {
    case EMPTY_TUPLE:
    case EMPTY_LIST:
    case EMPTY_SET:
    case EMPTY_DICT:
        push_new(machine, (Pickled){.kind = opcode == EMPTY_DICT ? PICKLED_DICT : PICKLED_LIST});
        return true;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        push_tuple(machine, start_of_top(machine, opcode - TUPLE1 + 1));
        return true;
    case TUPLE:
    case FROZENSET:
        push_tuple(machine, pop_mark(machine));
        return true;
    case APPEND_ONE:
        gather(machine, start_of_top(machine, 1), NULL, 1);
        return true;
    case SETITEM:
        gather(machine, start_of_top(machine, 2), NULL, 2);
        return true;
    case APPENDS:
    case ADDITEMS:
    case SETITEMS:
        gather(machine, pop_mark(machine), NULL, opcode == SETITEMS ? 2 : 1);
        return true;
    default:
        return false;
    }
}

static bool step_object(Machine *machine, int opcode) {
    if (opcode == GLOBAL) {
        char *module = take_line(machine), *name = take_line(machine);
        push_global(machine, module, name);
        free(module);
        free(name);
    } else if (opcode == STACK_GLOBAL) {
        const Pickled *name = pop(machine), *module = pop(machine);
        push_global(machine, pickled_text(module), pickled_text(name));
    } else if (opcode == REDUCE || opcode == NEWOBJ) {
        const Pickled *arguments = pop(machine), *maker = pop(machine);
        push_new(machine, (Pickled){.kind = PICKLED_OBJECT, .maker = maker, .arguments = arguments});
    } else if (opcode == BUILD) {
        const Pickled *state = pop(machine);
        top(machine)->state = state;
    } else if (opcode == BINPERSID) {
        push_new(machine, (Pickled){.kind = PICKLED_REFERENCE, .arguments = pop(machine)});
    } else {
        return false;
    }
    return true;
}

static bool step_bookkeeping(Machine *machine, int opcode) {
    if (opcode == PROTO || opcode == FRAME)
        take(machine, opcode == PROTO ? 1 : 8);
    else if (opcode == MARK && machine->mark_count == DEEPEST_NESTING)
        fail(machine, "it is nested over the limit of 256 levels");
    else if (opcode == MARK)
        machine->marks[machine->mark_count++] = machine->height;
    else if (opcode == BINPUT || opcode == LONG_BINPUT)
        remember(machine, take_unsigned(machine, opcode == BINPUT ? 1 : 4));
    else if (opcode == MEMOIZE)
        remember(machine, (uint64_t)machine->memo_count);
    else if (opcode == BINGET || opcode == LONG_BINGET)
        recall(machine, take_unsigned(machine, opcode == BINGET ? 1 : 4));
    else if (opcode == POP)
        pop(machine);
    else if (opcode == STOP)
        machine->pickle->root = pop(machine);
    else
        return false;
    return true;
}

bool pickle_parse(Pickle *pickle, const void *bytes, size_t size, Error *error) {
    *pickle = (Pickle){0};
    const uint8_t *start = bytes;
    Machine machine = {.pickle = pickle, .next = start, .end = start + size, .stack = NEW(Pickled *, MOST_ITEMS)};
    machine.blank = create(&machine, (Pickled){.kind = PICKLED_NONE});
    while (!pickle->root && !machine.fault) {
        int opcode = (int)take_unsigned(&machine, 1);
        if (!step_bookkeeping(&machine, opcode) && !step_constant(&machine, opcode) &&
            !step_container(&machine, opcode) && !step_object(&machine, opcode))
            fail(&machine, "it has an opcode that PyTorch does not write");
    }
    free(machine.stack);
    free(machine.memo);
    return !machine.fault ||
           FAIL(error, "its pickle cannot be read, at byte %td: %s", machine.next - start, machine.fault);
}

void pickle_free(Pickle *pickle) {
    for (int i = 0; i < pickle->value_count; i++) {
        free(pickle->values[i]->items);
        free(pickle->values[i]->text);
        free(pickle->values[i]);
    }
    free(pickle->values);
    *pickle = (Pickle){0};
}
