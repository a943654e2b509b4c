#include "bench/conv/onednn.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bench/conv/workload.h"
#include "oneapi/dnnl/dnnl.hpp"

// From the OpenMP runtime that oneDNN loads.
extern "C" void omp_set_num_threads(int threads);

namespace weft::bench {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;
using Type = memory::data_type;
using Arguments = std::unordered_map<int, memory>;

class Network {
 public:
  Network(const Workload& workload, bool own_layout, bool fuses)
      : workload_(workload),
        plain_(workload.planar ? Tag::nchw : Tag::nhwc),
        tag_(own_layout ? Tag::any : plain_),
        type_(workload.quantized ? Type::u8 : Type::f32),
        fuses_(fuses) {}

  // False if oneDNN has only reference code for some layer, or there is nothing to fuse.
  bool Build() {
    const memory::dims dims{1, workload_.channels, workload_.height, workload_.width};
    current_ = Converted(Wrap(workload_.input, dims, plain_), {dims, type_, plain_});
    std::vector<const ConvLayer*> layers;

    for (const ConvBlock& block : workload_.blocks) {
      for (const ConvLayer& layer : block) layers.push_back(&layer);
    }
    bool fused = false;
    for (size_t index = 0; index < layers.size(); ++index) {
      const ConvLayer* next = index + 1 < layers.size() ? layers[index + 1] : nullptr;
      if (fuses_ && layers[index]->kernel == 1 && next != nullptr && next->depthwise &&
          next->dilation == 1 && Append(*layers[index], next)) {
        fused = true;
        ++index;
      } else if (!Append(*layers[index], nullptr)) {
        return false;
      }
    }
    if (workload_.planar) Reorder({current_.get_desc().get_dims(), type_, plain_});
    return fused == fuses_;
  }

  void Run() {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

  std::vector<float> Output() {
    const memory plain = Converted(current_, {current_.get_desc().get_dims(), Type::f32, plain_});
    std::vector<float> values(plain.get_desc().get_size() / sizeof(float));
    std::copy_n(static_cast<const float*>(plain.get_data_handle()), values.size(), values.begin());
    return values;
  }

 private:
  memory Wrap(const std::vector<float>& values, const memory::dims& dims, Tag tag) const {
    return {{dims, Type::f32, tag}, engine_, const_cast<float*>(values.data())};
  }

  memory Converted(memory from, const memory::desc& wanted) {
    memory to(wanted, engine_);
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
    return to;
  }

  // Changes the layout of the current activations; as a timed step unless it is an NHWC input's.
  void Reorder(const memory::desc& wanted) {
    if (current_.get_desc() == wanted) return;
    const memory from = std::exchange(current_, Converted(current_, wanted));
    if (steps_.empty() && !workload_.planar) return;
    steps_.emplace_back(dnnl::reorder(from, current_),
                        Arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, current_}});
  }

  // Reuses a buffer whose contents are dead, as an inference runtime would.
  memory Allocate(const memory::desc& wanted) {
    for (const memory& spare : buffers_) {
      if (spare.get_desc().get_size() >= wanted.get_size() &&
          spare.get_data_handle() != current_.get_data_handle()) {
        return {wanted, engine_, spare.get_data_handle()};
      }
    }
    return buffers_.emplace_back(wanted, engine_);
  }

  static memory::dims WeightDims(const ConvLayer& layer) {
    if (layer.depthwise) return {layer.outputs, 1, 1, layer.kernel, layer.kernel};
    return {layer.outputs, layer.inputs, layer.kernel, layer.kernel};
  }

  void AppendGate(const ConvLayer& layer, dnnl::post_ops& post_ops) const {
    if (workload_.quantized || layer.gate == Gate::kNone) return;
    if (layer.gate == Gate::kRelu6)
      return post_ops.append_eltwise(dnnl::algorithm::eltwise_clip, 0, 6);
    post_ops.append_eltwise(dnnl::algorithm::eltwise_hardswish, 1.0f / 6, 0.5f);
  }

  // `role` is 0, or marks the arguments of a fused depthwise layer.
  void AddParameters(const ConvLayer& layer, int role, const dnnl::primitive_desc& chosen,
                     Arguments& arguments) {
    const auto wanted = [&](int argument) {
      return chosen.query_md(dnnl::query::exec_arg_md, role | argument);
    };
    std::vector<float> bias = layer.bias;
    if (workload_.quantized) {
      std::ranges::transform(bias, layer.scales, bias.begin(), std::multiplies());
      arguments[DNNL_ARG_ATTR_SCALES | role | DNNL_ARG_WEIGHTS] =
          Wrap(layer.scales, {layer.outputs}, Tag::x);
    }
    arguments[role | DNNL_ARG_WEIGHTS] =
        Converted(Wrap(layer.weights, WeightDims(layer), layer.depthwise ? Tag::goihw : Tag::oihw),
                  wanted(DNNL_ARG_WEIGHTS));
    arguments[role | DNNL_ARG_BIAS] =
        Converted(Wrap(bias, {layer.outputs}, Tag::x), wanted(DNNL_ARG_BIAS));
  }

  bool Append(const ConvLayer& layer, const ConvLayer* fused) {
    const Type weight_type = workload_.quantized ? Type::s8 : Type::f32;
    dnnl::primitive_attr attributes;
    dnnl::post_ops post_ops;
    if (workload_.quantized) attributes.set_scales_mask(DNNL_ARG_WEIGHTS, layer.depthwise ? 3 : 1);
    if (layer.adds_input) post_ops.append_binary(dnnl::algorithm::binary_add, input_.get_desc());
    AppendGate(layer, post_ops);
    if (fused != nullptr) {
      post_ops.append_dw(weight_type, Type::f32, type_, fused->kernel, fused->stride, fused->pad());
      if (workload_.quantized)
        attributes.set_scales_mask(DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS, 3);
      AppendGate(*fused, post_ops);
    }
    attributes.set_post_ops(post_ops);

    const memory::dims pads(2, layer.pad());
    const dnnl::convolution_forward::primitive_desc chosen(
        engine_, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        steps_.empty() ? memory::desc(current_.get_desc().get_dims(), type_, tag_)
                       : current_.get_desc(),
        {WeightDims(layer), weight_type, Tag::any}, {{layer.outputs}, Type::f32, Tag::x},
        {{1, layer.outputs, layer.output_height, layer.output_width}, type_, tag_},
        memory::dims(2, layer.stride), memory::dims(2, layer.dilation - 1), pads, pads, attributes,
        /*allow_empty=*/true);
    if (!chosen || std::string_view(chosen.impl_info_str()).starts_with("ref")) return false;

    Reorder(chosen.src_desc());
    if (!input_) input_ = current_;
    Arguments arguments{{DNNL_ARG_SRC, current_}};
    AddParameters(layer, 0, chosen, arguments);
    if (fused != nullptr) AddParameters(*fused, DNNL_ARG_ATTR_POST_OP_DW, chosen, arguments);
    if (layer.adds_input) arguments[DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1] = input_;
    arguments[DNNL_ARG_DST] = current_ = Allocate(chosen.dst_desc());
    steps_.emplace_back(dnnl::convolution_forward(chosen), std::move(arguments));
    return true;
  }

  const Workload& workload_;
  const Tag plain_;
  const Tag tag_;
  const Type type_;
  const bool fuses_;
  const dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  memory current_;
  memory input_;
  std::vector<memory> buffers_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

}  // namespace

void ConfigureOneDnn(int threads, bool avx2_only) {
  omp_set_num_threads(threads);
  if (avx2_only) dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
}

std::vector<OneDnnPlan> PlanOneDnn(const Workload& workload) {
  std::vector<OneDnnPlan> plans;
  const auto plan = [&](const char* name, bool own_layout, bool fuses) {
    const auto network = std::make_shared<Network>(workload, own_layout, fuses);
    if (!network->Build()) return;
    plans.push_back({name, [network] { network->Run(); }, [network] { return network->Output(); }});
  };
  plan("onednn", false, false);
  plan("onednn-any", true, false);
  plan("onednn-fused", true, true);
  return plans;
}

}  // namespace weft::bench
