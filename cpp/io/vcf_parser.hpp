// Parses the data lines of a VCF file (VCF 4.5, section 1.6). Lines end in LF or CR LF, and empty
// ones are skipped. Both functions throw std::invalid_argument, naming the record.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/types.hpp"

namespace huberfit {

template <class Number>
using VcfMatrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// A row for each requested ALT allele, and a column for each sample.
struct VcfGenotypes {
  // Copies of the allele in GT, doubled if haploid; −9 unless every allele of the call is known.
  VcfMatrix<std::int8_t> calls;
  // From the first of DS, HDS and GP in FORMAT, or NaN. Empty unless some row has such a field.
  // HDS and GP state their ploidy and are doubled if haploid. DS does not, and is as written.
  VcfMatrix<float> dosages;
  VcfMatrix<bool> is_haploid;                    // GT is one allele, known or not
  Eigen::Matrix<bool, Eigen::Dynamic, 1> is_ds;  // the row's dosages come from DS
};

// Returns a tab-separated line for each record: CHROM, POS, ID, REF, ALT, FILTER and its content,
// which is "calls", "dosages", "none", or with `check_ploidy` also "polyploid".
std::string parse_vcf_sites(std::string_view text, bool check_ploidy);

// Row i is for allele `alleles[i]` (the first ALT is 1) of record `records[i]`; records ascend.
VcfGenotypes parse_vcf_genotypes(std::string_view text, std::span<const std::int64_t> records,
                                 std::span<const std::int64_t> alleles, Index sample_count);

}  // namespace huberfit
