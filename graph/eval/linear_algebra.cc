// Factorizations, Fourier transforms and batch normalization, by their definitions.
#include <cmath>
#include <numbers>

#include "absl/strings/numbers.h"
#include "graph/check.h"
#include "graph/eval/operations.h"

namespace hloom {
namespace {

using Numbers = std::vector<Complex>;

Numbers NumbersOf(const Literal& array) {
  Numbers numbers(array.shape.element_count());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = Load(array, i).number;
  return numbers;
}

Literal Filled(Literal array, const Numbers& numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) Store(array, i, {.number = numbers[i]});
  return array;
}

// One matrix of a batch, perhaps seen transposed.
struct Matrix {
  Matrix(Numbers& numbers, Shape shape, int64_t batch, bool transposed)
      : row_stride(shape.dimensions().back()),
        rows(shape.dimension(shape.rank() - 2)),
        columns(row_stride) {
    data = numbers.data() + batch * rows * columns;
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }
  Complex& operator()(int64_t i, int64_t j) const {
    return data[i * row_stride + j * column_stride];
  }

  Complex* data;
  int64_t row_stride;
  int64_t column_stride = 1;
  int64_t rows;
  int64_t columns;
};

int64_t MatrixCount(Shape shape) {
  if (shape.element_count() == 0) return 0;
  return shape.element_count() / shape.dimension(shape.rank() - 1) /
         shape.dimension(shape.rank() - 2);
}

// Reads and writes the lower triangle. Returns false if `a` is not positive definite.
bool FactorInPlace(const Matrix& a) {
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i) {
      Complex rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= a(i, k) * std::conj(a(j, k));
      if (i == j && !(rest.real() > 0)) return false;
      a(i, j) = i == j ? std::sqrt(rest.real()) : rest / a(j, j).real();
      if (i != j) a(j, i) = 0;
    }
  }
  return true;
}

Results Cholesky(const Operation& o) {
  const Shape shape = o.op.shape();
  Numbers numbers = NumbersOf(o.operand(0));
  for (int64_t batch = 0; batch < MatrixCount(shape); ++batch) {
    const Matrix a(numbers, shape, batch, !o.op.Get(attr::kLower));
    if (!FactorInPlace(a)) std::fill_n(a.data, a.rows * a.rows, Complex(NAN, NAN));
  }
  return Filled(o.Blank(), numbers);
}

// x op(a) = b is solved as op(a)' x' = b'.
Results TriangularSolve(const Operation& o) {
  Numbers coefficients = NumbersOf(o.operand(0));
  Numbers solution = NumbersOf(o.operand(1));
  const std::string& transpose = o.op.Get(attr::kTransposeA);
  if (transpose == "ADJOINT") {
    for (Complex& coefficient : coefficients) coefficient = std::conj(coefficient);
  }
  const bool from_right = !o.op.Get(attr::kLeftSide);
  const bool transposed = (transpose == "ADJOINT" || transpose == "TRANSPOSE") != from_right;
  const bool is_lower = o.op.Get(attr::kLower) != transposed;
  for (int64_t batch = 0; batch < MatrixCount(o.op.shape()); ++batch) {
    const Matrix a(coefficients, o.operand(0).shape, batch, transposed);
    const Matrix x(solution, o.op.shape(), batch, from_right);
    const auto row = [&](int64_t step) { return is_lower ? step : a.rows - 1 - step; };
    ForEachIndex({{x.columns, x.rows}}, [&](IntSpan at) {
      const int64_t i = row(at[1]);
      for (int64_t k = 0; k < at[1]; ++k) x(i, at[0]) -= a(i, row(k)) * x(row(k), at[0]);
      if (!o.op.Get(attr::kUnitDiagonal)) x(i, at[0]) /= a(i, i);
    });
  }
  return Filled(o.Blank(), solution);
}

// A transform of `length` points along one dimension, whose extent becomes `kept`. Points past the
// old extent are the mirror images that a real signal's spectrum leaves out.
void Transform(Numbers& numbers, IntList& extents, int64_t along, int64_t length, int64_t kept,
               bool inverse) {
  const View before(Shape::Array(ElementType::kPred, extents));
  extents[along] = kept;
  const View after(Shape::Array(ElementType::kPred, extents));
  Numbers roots(length);
  for (int64_t i = 0; i < length; ++i) {
    roots[i] = std::polar(inverse ? 1.0 / length : 1.0,
                          (inverse ? 2 : -2) * std::numbers::pi * i / length);
  }
  Numbers transformed;
  const int64_t stride = before.strides[along];
  ForEachIndex(after.extents, [&](IntSpan index) {
    const Complex* line = &numbers[before.PositionOf(index) - index[along] * stride];
    Complex& sum = transformed.emplace_back();
    for (int64_t i = 0; i < length; ++i) {
      sum +=
          roots[i * index[along] % length] *
          (i < before.extents[along] ? line[i * stride] : std::conj(line[(length - i) * stride]));
    }
  });
  numbers = std::move(transformed);
}

Results Fft(const Operation& o) {
  const Shape shape = o.op.shape();
  if (shape.element_count() == 0) return o.Blank();
  Numbers numbers = NumbersOf(o.operand(0));
  IntList extents = o.operand(0).shape.dimensions();
  const IntList& lengths = o.op.Get(attr::kFftLength);
  // The last dimension goes last: only then is each of its lines the spectrum of a real signal.
  for (size_t i = 0; i < lengths.size(); ++i) {
    const auto along = static_cast<int64_t>(extents.size() - lengths.size() + i);
    Transform(numbers, extents, along, lengths[i], shape.dimension(along),
              o.op.Get(attr::kFftType).starts_with('I'));
  }
  return Filled(o.Blank(), numbers);
}

// The values of one feature, across the batch.
class Feature {
 public:
  Feature(const Operation& o, int64_t number) : o_(o), number_(number) {
    const View whole(o.operand(0).shape);
    const int64_t along = o.op.Get(attr::kFeatureIndex);
    View others = whole.Without({{along}});
    others.offset = number * whole.strides[along];
    positions_ = others.Positions();
    HLOOM_CHECK(absl::SimpleAtod(o.op.Get(attr::kEpsilon), &epsilon_));
  }

  void Train(std::vector<Literal>& results) const {
    const double mean = Mean([&](int64_t at) { return Of(0, at); });
    const double variance = Mean([&](int64_t at) { return std::pow(Of(0, at) - mean, 2); });
    Normalize(mean, variance, results[0]);
    Store(results[1], number_, {.number = mean});
    Store(results[2], number_, {.number = variance});
  }

  void Infer(Literal& result) const { Normalize(Of(3, number_), Of(4, number_), result); }

  // The operands are the data, scale, mean, variance and the gradient of the output.
  void Differentiate(std::vector<Literal>& results) const {
    const double deviation = std::sqrt(Of(3, number_) + epsilon_);
    const auto normal = [&](int64_t at) { return (Of(0, at) - Of(2, number_)) / deviation; };
    const double offset = Mean([&](int64_t at) { return Of(4, at); });
    const double scale = Mean([&](int64_t at) { return Of(4, at) * normal(at); });
    for (int64_t at : positions_) {
      Store(results[0], at,
            {.number = Of(1, number_) / deviation * (Of(4, at) - offset - normal(at) * scale)});
    }
    Store(results[1], number_, {.number = scale * static_cast<double>(positions_.size())});
    Store(results[2], number_, {.number = offset * static_cast<double>(positions_.size())});
  }

 private:
  double Of(int operand, int64_t position) const { return o_.operand(operand).FloatAt(position); }
  double Mean(absl::FunctionRef<double(int64_t)> term) const {
    double sum = 0;
    for (int64_t at : positions_) sum += term(at);
    return sum / static_cast<double>(positions_.size());
  }
  void Normalize(double mean, double variance, Literal& result) const {
    const double factor = Of(1, number_) / std::sqrt(variance + epsilon_);
    for (int64_t at : positions_) {
      Store(result, at, {.number = (Of(0, at) - mean) * factor + Of(2, number_)});
    }
  }

  const Operation& o_;
  int64_t number_;
  IntList positions_;
  double epsilon_ = 0;
};

Results BatchNorm(const Operation& o) {
  std::vector<Literal> results = o.Blanks();
  for (int64_t number = 0; number < o.operand(1).shape.element_count(); ++number) {
    const Feature feature(o, number);
    if (o.op.Is(Opcode::kBatchNormTraining)) feature.Train(results);
    if (o.op.Is(Opcode::kBatchNormInference)) feature.Infer(results[0]);
    if (o.op.Is(Opcode::kBatchNormGrad)) feature.Differentiate(results);
  }
  return results;
}

}  // namespace

Evaluator LinearAlgebraEvaluator(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBatchNormGrad:
    case Opcode::kBatchNormInference:
    case Opcode::kBatchNormTraining:
      return BatchNorm;
    case Opcode::kCholesky:
      return Cholesky;
    case Opcode::kFft:
      return Fft;
    case Opcode::kTriangularSolve:
      return TriangularSolve;
    default:
      return nullptr;
  }
}

}  // namespace hloom
