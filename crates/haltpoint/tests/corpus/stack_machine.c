// expect: illegal-instruction
#include <stdio.h>

enum opcode { PUSH, ADD, HALT };

unsigned char program[] = {PUSH, 40, PUSH, 2, ADD, HALT};
int stack[8];
int depth;

__attribute__((noinline)) void execute(int opcode, int operand) {
    switch (opcode) {
    case PUSH:
        stack[depth++] = operand;
        break;
    case ADD:
        depth--;
        stack[depth - 1] += stack[depth];
        break;
    default:
        __builtin_trap(); // CRASH
    }
}

int main(void) {
    for (int pc = 0; program[pc] != HALT; pc++) { // PRODUCER
        int opcode = program[pc];                 // PRODUCER
        execute(opcode, program[pc + 1]);
    }
    printf("%d\n", stack[0]);
    return 0;
}
