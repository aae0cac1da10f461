#include "solvers/subsets/search.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "design/dense.hpp"
#include "solvers/unpenalised/regression.hpp"

namespace huberfit {
namespace {

using Candidates = std::vector<Candidate>;

// Keeps the `count` lowest scores. Candidates with equal scores are duplicates and count once.
void keep_best_candidates(Candidates& pool, Index count) {
  const auto score = [](const Candidate& candidate) { return candidate.evaluation.score; };
  std::vector<std::pair<double, std::size_t>> order;
  for (const Candidate& candidate : pool) {
    order.emplace_back(std::isnan(score(candidate)) ? kInfinity : score(candidate), order.size());
  }
  std::sort(order.begin(), order.end());
  Candidates best;
  for (const auto& [value, index] : order) {
    if (std::ssize(best) == count) break;
    if (!best.empty() && value - score(best.back()) <= 1e-13 * std::abs(value)) continue;
    best.push_back(std::move(pool[index]));
  }
  pool = std::move(best);
}

class SubsetSearch {
 public:
  SubsetSearch(const Sample& sample, const Criterion& criterion, const SearchOptions& options,
               const std::function<std::unique_ptr<Model>()>& make_model)
      : sample_(sample), criterion_(criterion), options_(options), random_(options.seed, ~0ull) {
    for (int worker = 0; worker < options.threads; ++worker) {
      models_.push_back(make_model());
      subsets_.emplace_back(sample);
    }
  }

  SearchResult run(const std::vector<Vector>& starts) {
    const Index group_rows = std::max(options_.group_rows, 8 * sample_.cols());
    const bool uses_subsamples =
        std::max<double>(sample_.size(), sample_.total_weight()) > 2 * group_rows;
    Candidates pool;
    if (uses_subsamples && options_.trials) {
      pool = search_groups(group_rows);
      if (options_.subsamples_only) return {std::move(pool.front()), trials_};
    } else {
      pool = run_trials(sample_, options_.trials, options_.groups * options_.finalists);
    }
    for (const Vector& start : starts) pool.push_back({start, {}});
    if (uses_subsamples && pool.size() > 1) {
      refine(sample_, pool, 2 * options_.first_steps);
      keep_best_candidates(pool, std::max<Index>(options_.finalists / 4, 1));
    }
    refine(sample_, pool, options_.max_steps);
    keep_best_candidates(pool, 1);
    const bool has_many_minima = !uses_subsamples || sample_.total_weight() < 200 * sample_.cols();
    if (options_.restarts && has_many_minima)
      restart_near_best(pool, options_.restarts / (uses_subsamples ? 6 : 1));
    return {std::move(pool.front()), trials_};
  }

 private:
  // Runs the trials of each group, then compares the finalists on subsamples of increasing size.
  Candidates search_groups(Index group_rows) {
    Candidates pool;
    for (Index remaining_groups = options_.groups; remaining_groups > 0; --remaining_groups) {
      const Index trials = (options_.trials - trials_) / remaining_groups;
      for (Candidate& finalist :
           run_trials(sample_.draw_subsample(group_rows, random_), trials, options_.finalists)) {
        pool.push_back(std::move(finalist));
      }
    }
    Index finalist_count = options_.finalists, row_count = options_.groups * group_rows;
    do {
      const bool uses_all_rows =
          2 * row_count > std::max<double>(sample_.size(), sample_.total_weight());
      const SearchRows merged =
          uses_all_rows ? SearchRows() : sample_.draw_subsample(row_count, random_);
      refine(uses_all_rows ? sample_ : merged, pool,
             options_.subsamples_only ? options_.max_steps : 2);
      keep_best_candidates(pool, finalist_count);
      finalist_count = (finalist_count + 1) / 2;
      row_count *= 8;
    } while (2 * row_count < sample_.size() && !options_.subsamples_only);
    return pool;
  }

  // Trials run in growing batches and are then read in order, so an early stop is reproducible.
  Candidates run_trials(const SearchRows& rows, Index trials, Index finalist_count) {
    Candidates pool;
    Evaluation best;
    const Index end = trials_ + trials;
    bool stopped = false;
    for (Index batch_size = 8; trials_ < end && !stopped;
         batch_size = std::min<Index>(2 * batch_size, 256)) {
      Candidates batch(std::min(batch_size, end - trials_));
      parallel_for(std::ssize(batch), options_.threads, [&](Index task, int worker) {
        RandomStream random(options_.seed, trials_ + task);
        subsets_[worker].draw_rows(random, options_.subset_size);
        models_[worker]->fit(subsets_[worker], batch[task].parameters);
        models_[worker]->refine(rows, batch[task], options_.first_steps);
      });
      for (Candidate& candidate : batch) {
        if (candidate.evaluation.score < best.score) best = candidate.evaluation;
        pool.push_back(std::move(candidate));
        if ((stopped = criterion_.should_stop(best, ++trials_))) break;
      }
      keep_best_candidates(pool, finalist_count);
    }
    return pool;
  }

  // The trimmed objective has many shallow local minima, about τ·√(p/n) apart. Each restart
  // perturbs the best fit by that distance towards a random subset's fit. Rounds continue while the
  // score decreases.
  void restart_near_best(Candidates& pool, Index restarts) {
    constexpr int kMaxRounds = 3;
    const double radius = 4 * std::sqrt(sample_.cols() / sample_.total_weight());
    for (int round = 0; round < kMaxRounds; ++round) {
      const Candidate best = pool[0];
      pool.resize(1 + restarts, best);
      parallel_for(restarts, options_.threads, [&](Index task, int worker) {
        RandomStream random(options_.seed, trials_ + task);
        Vector direction;
        subsets_[worker].draw_rows(random, 0);
        subsets_[worker].fit(direction);
        direction = (direction - best.parameters).normalized();
        pool[task + 1].parameters +=
            radius * random.draw_uniform() * best.evaluation.tau * direction;
        models_[worker]->refine(sample_, pool[task + 1], options_.max_steps);
      });
      trials_ += restarts;
      keep_best_candidates(pool, 1);
      if (!(pool[0].evaluation.score < best.evaluation.score * (1 - 1e-9))) break;
    }
  }

  void refine(const SearchRows& rows, Candidates& pool, int steps) {
    parallel_for(std::ssize(pool), options_.threads,
                 [&](Index task, int worker) { models_[worker]->refine(rows, pool[task], steps); });
  }

  const Sample& sample_;
  const Criterion& criterion_;
  const SearchOptions& options_;
  RandomStream random_;
  std::vector<std::unique_ptr<Model>> models_;
  std::vector<Subset> subsets_;
  Index trials_ = 0;
};

}  // namespace

SearchResult search_regression(const Sample& sample, const Criterion& criterion,
                               const SearchOptions& options, const std::vector<Vector>& starts) {
  const auto make_model = [&] {
    return std::make_unique<LinearModel>(criterion, options.tolerance);
  };
  return SubsetSearch(sample, criterion, options, make_model).run(starts);
}

Vector search_ellipsoid(const Sample& sample, double fraction, const SearchOptions& options) {
  const TrimmedSquares criterion(fraction);
  const auto make_model = [&] { return std::make_unique<EllipsoidModel>(criterion); };
  const SearchResult result = SubsetSearch(sample, criterion, options, make_model).run({});
  Vector distances;
  EllipsoidModel::compute_squared_distances(sample, result.best.parameters, distances);
  return distances;
}

Vector fit_huber_start(const Sample& sample) {
  const DenseDesign design(sample.z.data(), sample.size(), sample.cols(), Order::columns, false);
  const MadRule rule(0.7);
  const RegressionProblem problem(design, sample.whitening_weights());
  return RegressionSolver().solve(problem, sample.y, get_huber_loss(), rule, {1e-3, 50}).coef;
}

}  // namespace huberfit
