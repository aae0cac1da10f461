#include "bindings/bindings.hpp"
#include "design/packed_genotypes.hpp"
#include "io/bgen_dosages.hpp"
#include "io/dosage_sums.hpp"
#include "io/vcf_parser.hpp"

namespace huberfit {
namespace {

template <class Number>
py::object try_pack_calls(const py::array_t<Number, py::array::c_style>& dosages) {
  require_size("the dosages' dimensions", dosages.ndim(), 2);
  const Index variant_count = dosages.shape(0), sample_count = dosages.shape(1);
  py::array_t<std::uint8_t> packed({variant_count, packed_width(sample_count)});
  std::uint8_t* const out = packed.mutable_data();
  const bool is_packed =
      (GilRelease(), pack_calls(dosages.data(), variant_count, sample_count, out));
  return is_packed ? py::object(packed) : py::none();
}

template <class Number>
Matrix sum_dosage_array(const py::array_t<Number, py::array::c_style>& dosages,
                        const py::array_t<std::uint8_t, py::array::c_style>& mask) {
  require_size("the dosages' dimensions", dosages.ndim(), 2);
  require_size("mask", mask.size(), dosages.shape(1));
  return (GilRelease(), sum_dosages(dosages.data(), dosages.shape(0), mask.size(), mask.data()));
}

py::tuple decode_bgen_blocks(const std::vector<std::string_view>& blocks, Index sample_count) {
  const Index block_count = std::ssize(blocks);
  py::array_t<float> dosages({block_count, sample_count});
  float* const out = dosages.mutable_data();
  std::vector<bool> is_decoded(block_count);
  {
    const GilRelease release;
    for (Index row = 0; row < block_count; ++row) {
      float* const row_out = out + row * sample_count;
      is_decoded[row] = decode_bgen_block(blocks[row], sample_count, row_out);
      if (!is_decoded[row]) std::fill_n(row_out, sample_count, 0.0f);
    }
  }
  return py::make_tuple(dosages, is_decoded);
}

py::bytes parse_sites_to_bytes(std::string_view text, bool check_ploidy) {
  const std::string sites = (GilRelease(), parse_vcf_sites(text, check_ploidy));
  return py::bytes(sites);
}

using VcfIndices = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

py::tuple parse_genotypes_to_arrays(std::string_view text, const VcfIndices& records,
                                    const VcfIndices& alleles, Index sample_count) {
  const std::span record_span(records.data(), records.size());
  const std::span allele_span(alleles.data(), alleles.size());
  VcfGenotypes out =
      (GilRelease(), parse_vcf_genotypes(text, record_span, allele_span, sample_count));
  return py::make_tuple(std::move(out.calls), std::move(out.dosages), std::move(out.is_haploid),
                        std::move(out.is_ds));
}

void bind_genotype_io(py::module_& area) {
  area.def("pack_calls", try_pack_calls<double>, "dosages"_a);
  area.def("pack_calls", try_pack_calls<float>, "dosages"_a);
  area.def("pack_calls", try_pack_calls<std::int8_t>, "dosages"_a);
  area.def("sum_dosages", sum_dosage_array<double>, "dosages"_a, "mask"_a);
  area.def("sum_dosages", sum_dosage_array<float>, "dosages"_a, "mask"_a);
  area.def("decode_bgen_blocks", decode_bgen_blocks, "blocks"_a, "sample_count"_a);
  area.def("parse_vcf_sites", parse_sites_to_bytes, "text"_a, "check_ploidy"_a);
  area.def("parse_vcf_genotypes", parse_genotypes_to_arrays, "text"_a, "records"_a, "alleles"_a,
           "sample_count"_a);
}

const bool genotype_io_registered = register_submodule("genotype_io", bind_genotype_io);

}  // namespace
}  // namespace huberfit
