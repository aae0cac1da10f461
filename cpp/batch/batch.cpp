#include "batch/batch.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "stats/h1_variance.hpp"

namespace huberfit {
namespace {

// Everything that responses with the same pattern share.
struct PatternPlan {
  PatternPlan(const BatchRequest& request, const RowPattern& pattern)
      : model(request.design, pattern),
        unscaled_standard_errors(model.compute_unscaled_standard_errors(request.combinations)),
        tests(request.hypotheses.size()) {
    if (tests.empty() || model.rows() <= model.rank()) return;
    const Matrix span = model.compute_transposed_span();
    for (std::size_t k = 0; k < tests.size(); ++k) {
      if (model.compute_unscaled_standard_errors(request.hypotheses[k]).hasNaN()) continue;
      const WaldTest& test = tests[k].emplace(model, request.hypotheses[k], span);
      if (!threshold_test) threshold_test = &test;
    }
    if (threshold_test && request.threshold_contrasts.size()) {
      threshold_test = &joint_test.emplace(model, request.threshold_contrasts, span);
    }
  }

  const RowPattern& pattern() const { return model.pattern(); }

  PatternModel model;
  Vector unscaled_standard_errors;
  std::vector<std::optional<WaldTest>> tests;  // empty where a hypothesis is inestimable
  std::optional<WaldTest> joint_test;          // of request.threshold_contrasts
  const WaldTest* threshold_test = nullptr;    // null if no hypothesis is estimable
};

class BatchWorker {
 public:
  BatchWorker(const BatchRequest& request, const PatternPlan& complete, BatchFits& out)
      : observed_counts(Vector::Zero(request.design.rows())),
        clipped_counts(observed_counts),
        request_(request),
        complete_(complete),
        out_(out) {}

  void process_response(const Response& response) {
    BatchRecord& record = out_.records[response.index];
    record.n_used = response.values.size();
    record.status = static_cast<std::int32_t>(fit_and_test(response, record));
  }

  Vector observed_counts, clipped_counts;

 private:
  FitStatus fit_and_test(const Response& response, BatchRecord& record) {
    if (!response.finite) return FitStatus::not_finite;
    if (record.n_used == 0) return FitStatus::too_few_samples;
    const PatternPlan& plan = response.pattern == complete_.pattern()
                                  ? complete_
                                  : plans_.get(request_, response.pattern);
    record.rank = plan.model.rank();
    FitStatus status = record.rank < complete_.model.rank() ? FitStatus::aliased : FitStatus::ok;
    if (!plan.tests.empty() && !plan.threshold_test) status = FitStatus::untestable;
    if (record.n_used <= record.rank) status = FitStatus::too_few_samples;

    const ResponseFit& fit = fitter_.fit(plan.model, response, request_.threshold);
    const bool is_tested = plan.threshold_test && fit.is_usable();
    if (is_tested && request_.threshold.rule == BatchRule::adaptive) {
      const double tau = plan.threshold_test->compute_threshold(fit, request_.threshold_multiple);
      write_fit(plan, fitter_.refit(plan.model, tau), response.index);
    } else {
      write_fit(plan, fit, response.index);
      status = std::max(status, fit.status);
      if (is_tested && fit.tau < kInfinity) {
        const double tau = plan.threshold_test->compute_threshold(fit, request_.threshold_multiple);
        fitter_.refit(plan.model, std::max(tau, fit.tau));
      }
    }
    if (is_tested && fit.is_usable()) write_statistics(plan, fit, response.index);
    return std::max(status, fit.status);
  }

  void write_fit(const PatternPlan& plan, const ResponseFit& fit, Index index) {
    BatchRecord& record = out_.records[index];
    record.tau = fit.tau;
    record.scale = fitter_.compute_scale();
    record.clipped = fit.clipped;
    const Index n = fit.psi.size();
    double residual_sd = kNaN;
    if (fit.is_usable()) {
      const auto curvature =
          estimate_huber_curvature(fit.residuals, Vector(), fit.tau, record.rank);
      residual_sd = compute_h1_scale(fit.psi_norm, curvature, n, record.rank);
      for (Index i = 0; i < n; ++i) {
        const Index row = plan.pattern().source_row(i);
        observed_counts[row] += 1;
        clipped_counts[row] += std::abs(fit.residuals[i]) > fit.tau;
      }
    }
    for (Index k = 0; k < request_.combinations.rows(); ++k) {
      const double unscaled = plan.unscaled_standard_errors[k];
      if (std::isnan(unscaled) && !std::isnan(complete_.unscaled_standard_errors[k])) continue;
      out_.estimates(index, k) = request_.combinations.row(k).dot(fit.coef);
      out_.standard_errors(index, k) = residual_sd * unscaled;
    }
  }

  void write_statistics(const PatternPlan& plan, const ResponseFit& fit, Index index) {
    for (Index k = 0, column = 0; k < std::ssize(plan.tests); ++k) {
      if (const auto& test = plan.tests[k]) {
        WaldStatistics& statistics = out_.statistics[index * plan.tests.size() + k];
        statistics = test->compute_statistics(fit);
        const Vector shifts = test->compute_clipping_shifts(fit, statistics.residual_sd);
        out_.clipping_shifts.row(index).segment(column, shifts.size()) = shifts;
      }
      column += request_.hypotheses[k].rows();
    }
  }

  const BatchRequest& request_;
  const PatternPlan& complete_;
  BatchFits& out_;
  PatternCache<PatternPlan> plans_;
  ResponseFitter fitter_;
};

}  // namespace

BatchFits fit_batch(const BatchRequest& request, int threads) {
  const Index count = request.responses.values.cols(), row_count = request.design.rows();
  BatchFits out;
  out.estimates.setConstant(count, request.combinations.rows(), kNaN);
  out.standard_errors = out.estimates;
  Index contrast_count = 0;
  for (const Matrix& contrasts : request.hypotheses) contrast_count += contrasts.rows();
  out.clipping_shifts.setZero(count, contrast_count);
  out.records.resize(count);
  out.statistics.resize(count * request.hypotheses.size());

  const PatternPlan complete(request, {});
  std::vector<std::unique_ptr<BatchWorker>> workers(threads);
  for_each_response(request.responses, threads, [&](const Response& response, int worker) {
    if (!workers[worker]) workers[worker] = std::make_unique<BatchWorker>(request, complete, out);
    workers[worker]->process_response(response);
  });

  out.observed_counts = out.clipped_counts = Vector::Zero(row_count);
  for (const auto& worker : workers) {
    if (!worker) continue;
    out.observed_counts += worker->observed_counts;
    out.clipped_counts += worker->clipped_counts;
  }
  return out;
}

}  // namespace huberfit
