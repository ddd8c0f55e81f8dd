// Enough of CUDA to run generated kernels on the CPU. The blocks of a grid run in a shuffled
// order. The threads of a block are fibres, which give way at random before they touch an array.
#undef _FORTIFY_SOURCE
#include <csetjmp>
#include <cstdlib>
#include <math.h>
#include <tuple>
#include <ucontext.h>
#define __device__
#define __global__
#define STD std
using std::ptrdiff_t;
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }
long long _floor_divide(long long a, long long b) { return a / b - (a % b && (a < 0) != (b < 0)); }
long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

struct Three { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
enum { READY, WAITING, DONE };
struct { jmp_buf place; int state; char stack[1 << 16]; } fibres[256];
jmp_buf scheduler;
unsigned current, faults;
unsigned long long seed = 1;
void (*body)(void**), **arguments;

unsigned below(unsigned count) {
  seed = seed * 6364136223846793005ull + 1442695040888963407ull;
  return (seed >> 33) % count;
}
void give_way(int state) {
  fibres[current].state = state;
  if (!_setjmp(fibres[current].place)) _longjmp(scheduler, 1);
}
void __syncthreads() { give_way(WAITING); }
void live() {
  for (;;) { give_way(DONE); body(arguments); }
}
void start_fibre() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibres[current].stack;
  context.uc_stack.ss_size = sizeof fibres[0].stack;
  makecontext(&context, live, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}
void resume() {
  threadIdx = {current % blockDim.x, current / blockDim.x, 0};
  if (!_setjmp(scheduler)) _longjmp(fibres[current].place, 1);
}
void run_block() {
  unsigned size = blockDim.x * blockDim.y, ready[256], count = 0;
  for (unsigned i = 0; i < size; i++) ready[count++] = i;
  while (count) {
    unsigned chosen = below(count);
    current = ready[chosen];
    resume();
    if (fibres[current].state != READY) ready[chosen] = ready[--count];
    if (count) continue;
    for (unsigned i = 0; i < size; i++)
      if (fibres[i].state == WAITING) ready[count++] = i;
    faults += count && count < size;  // A barrier that only some threads reach.
  }
}
// Returns the number of faults: such barriers, and indices out of bounds.
extern "C" unsigned launch(void (*kernel)(void**), Three* shape, unsigned* order, void** given) {
  if (!body) for (current = 0; current < 256; current++) start_fibre();
  body = kernel, arguments = given, gridDim = shape[0], blockDim = shape[1], faults = 0;
  for (unsigned i = 0, plane = gridDim.x * gridDim.y; i < plane * gridDim.z; i++) {
    blockIdx = {order[i] % gridDim.x, order[i] % plane / gridDim.x, order[i] / plane};
    run_block();
  }
  return faults;
}

template <class T, class V> T atomicAdd(T* at, V value) { T old = *at; *at += value; return old; }
template <class T> T atomicMax(T* at, T value) { T old = *at; *at = max(old, value); return old; }
template <class T> T atomicMin(T* at, T value) { T old = *at; *at = min(old, value); return old; }
template <class T, class U, class V> T atomicCAS(T* at, U expected, V value) {
  T old = *at;
  if (old == expected) *at = value;
  return old;
}

template <int N> struct Dim {};
struct Strided {
  char* data; ptrdiff_t shape[4], strides[4];
  // Drops the first axis. An index out of bounds is counted, and leads to harmless memory.
  void take(ptrdiff_t i) {
    static double nowhere[1];
    bool inside = i >= 0 && i < shape[0];
    faults += !inside;
    data = inside ? data + i * strides[0] : (char*)nowhere;
    for (int axis = 0; axis < 3; axis++)
      shape[axis] = shape[axis + 1], strides[axis] = inside * strides[axis + 1];
  }
};
template <class T, int N, bool A, bool B> struct CArray : Strided {
  auto get_shape() const { return std::make_tuple(shape[0], shape[1], shape[2]); }
  template <class I> Strided at(I index) const {
    Strided part = *this;
    std::apply([&](auto... i) { (part.take(i), ...); }, index);
    return part;
  }
  template <class I> T& _indexing(I index) {
    if (!below(4)) give_way(READY);
    return *(T*)at(index).data;
  }
  T& operator[](ptrdiff_t i) { return _indexing(std::make_tuple(i)); }
  template <class I, int M> CArray<T, N - M, A, B> _slicing(I index, Dim<M>) { return {at(index)}; }
  CArray<T, N - 1, A, B> _slicing(int i) { return {at(std::make_tuple(i))}; }
};
