# The batches of PyTorch 1.13's own files: those of 2.6, without the files whose names clash in
# 1.13.

unity_batch(torch/csrc jit/frontend/function_schema_parser jit/frontend/lexer
  jit/frontend/schema_type_parser autograd/anomaly_mode autograd/autograd autograd/autograd_meta
  autograd/autograd_not_implemented_fallback autograd/cpp_hook autograd/custom_function
  autograd/engine autograd/forward_grad autograd/function autograd/functions/accumulate_grad
  autograd/functions/basic_ops autograd/functions/tensor autograd/functions/utils
  autograd/input_buffer autograd/profiler_kineto autograd/profiler_legacy
  autograd/record_function_ops autograd/utils/warnings utils/cpp_stacktraces)
unity_batch(torch/csrc autograd/jit_decomp_interface utils/variadic utils/out_types
  autograd/TraceTypeManual utils/byte_order)
unity_batch(torch/csrc autograd/saved_variable utils/schema_info)
unity_batch(torch/csrc autograd/variable utils/tensor_flatten autograd/FunctionsManual
  autograd/VariableTypeManual)
unity_batch(aten/src/ATen AccumulateType CPUGeneratorImpl ConjugateFallback Context DLConvertor
  Dispatch DynamicLibrary ExpandUtils FuncTorchTLS FunctionalInverses FunctionalStorageImpl
  FunctionalTensorWrapper FunctionalizeFallbackKernel MemoryOverlap NestedTensorImpl ParallelCommon
  ParallelNative ParallelOpenMP PythonTorchFunctionTLS SavedTensorHooks ScalarOps SequenceNumber
  SparseCsrTensorImpl SparseTensorImpl)
unity_batch(aten/src/ATen EmptyTensor NamedTensorUtils ParallelThreadPoolNative TensorGeometry
  TensorIndexing TensorIterator TensorMeta TensorNames TensorUtils ThreadLocalState Utils Version
  VmapModeRegistrations ZeroTensorFallback autocast_mode cpu/FlushDenormal detail/CPUGuardImpl
  detail/CUDAHooksInterface detail/HIPHooksInterface detail/MetaGuardImpl record_function
  core/ATenGeneral core/BackendSelectFallbackKernel)
unity_batch(aten/src/ATen/core DeprecatedTypeProperties DeprecatedTypePropertiesRegistry Dict
  Dimname Formatting Generator List NamedRegistrations NamedTensor PythonFallbackKernel Range Tensor
  TorchDispatchUtils VariableFallbackKernel VariableHooksInterface Vitals adaption blob
  boxing/KernelFunction class_type custom_class dispatch/DispatchKeyExtractor dispatch/Dispatcher
  dispatch/ObservedOperators dynamic_type function_schema interned_strings ivalue)
unity_batch(aten/src/ATen core/dispatch/OperatorEntry core/op_registration/infer_schema
  core/register_symbols core/tensor_type core/type_factory core/union_type native/Activation
  native/AdaptiveAveragePooling native/AdaptiveAveragePooling3d native/AdaptiveMaxPooling2d
  native/AffineGridGenerator native/AutogradComposite native/AveragePool2d native/AveragePool3d
  native/BatchLinearAlgebra native/Blas native/ChanelShuffle)
unity_batch(aten/src/ATen core/library native/BatchLinearAlgebraKernel native/BinaryOps
  native/BlasKernel native/CPUBlas native/CPUFallback native/Col2Im native/ComparisonUtils
  native/Convolution native/ConvolutionMM2d native/ConvolutionTBC native/Correlation)
unity_batch(aten/src/ATen core/op_registration/op_registration core/operator_name core/type
  native/ConvolutionMM3d native/Copy native/Cross native/DilatedMaxPool2d native/DilatedMaxPool3d
  native/DispatchStub native/Distance native/Distributions native/Dropout native/Embedding
  native/EmbeddingBag native/Fill native/ForeachOpsKernels native/FractionalMaxPool2d
  native/FractionalMaxPool3d native/FunctionOfAMatrixUtils native/IndexingUtils)
unity_batch(aten/src/ATen/native Bucketization GatedLinearUnit GridSampler Histogram Im2Col
  Integration Itertools Lerp Linear LinearAlgebra Loss LossCTC LossMultiLabelMargin LossMultiMargin
  MaxPooling)
unity_batch(aten/src/ATen/native LossNLL MaxUnpooling MetaTensor NNPACK NaiveConvolutionTranspose2d
  NaiveConvolutionTranspose3d NaiveDilatedConvolution NamedTensor NegateFallback Normalization
  Onehot PackedSequence PadNd PointwiseOps Pooling Pow QuantizedLinear ReduceAllOps ReflectionPad
  Repeat ReplicationPadding Resize RowwisePrune Scalar SobolEngineOps)
unity_batch(aten/src/ATen/native LossNLL2d RNN ReduceOps SegmentReduce SoftMax Sorting
  SummaryOps TensorIteratorReduce TestOps Unfold2d UnfoldBackward)
unity_batch(aten/src/ATen/native TriangularOps TypeProperties UnaryOps Unfold3d Unique UpSample)
unity_batch(aten/src/ATen/native TensorShape UpSampleBicubic2d UpSampleBilinear2d UpSampleLinear1d
  UpSampleNearest1d UpSampleNearest2d UpSampleNearest3d UpSampleTrilinear3d VariableMethodStubs
  WeightNorm group_norm prim_native_functions verbose_wrapper sparse/ParamUtils sparse/SoftMax
  sparse/SparseBlas sparse/SparseBlasImpl sparse/SparseFactories sparse/SparseMatMul)
unity_batch(aten/src/ATen/native sparse/SparseBinaryOpIntersectionKernel sparse/SparseCsrTensor
  sparse/SparseTensorMath nested/NestedTensorAliases nested/NestedTensorBackward
  nested/NestedTensorMath nested/NestedTensorTransformerFunctions nested/NestedTensorUtils
  quantized/Copy quantized/FakeQuantPerChannelAffine quantized/cpu/init_qnnpack)
unity_batch(aten/src/ATen/native/quantized AffineQuantizerBase FakeQuantPerTensorAffine QTensor
  TensorAdvancedIndexing TensorCompare TensorFactories cpu/AdaptiveAveragePooling cpu/IntReprQuant
  cpu/LinearUnpackImpl cpu/MakePerTensorQuantizedTensor cpu/RuyUtils cpu/TensorOperators
  cpu/XnnpackUtils cpu/fbgemm_utils cpu/fused_obs_fake_quant cpu/qconv cpu/qconv_dynamic
  cpu/qconv_unpack_impl)
unity_batch(aten/src/ATen/native quantized/cpu/AveragePool2d quantized/cpu/qconv_prepack
  quantized/cpu/qembeddingbag quantized/cpu/qembeddingbag_prepack quantized/cpu/qembeddingbag_unpack
  quantized/cpu/qlinear quantized/cpu/qlinear_dynamic quantized/cpu/qlinear_prepack
  quantized/cpu/qmatmul quantized/cpu/qsoftmax quantized/library quantized/qlinear_unpack
  mkl/LinearAlgebra mkldnn/Copy)
unity_batch(aten/src/ATen native/quantized/cpu/AveragePool3d native/mkl/SparseBlasImpl
  native/mkl/SparseCsrLinearAlgebra native/mkldnn/BinaryOps native/mkldnn/Conv native/mkldnn/Gelu
  native/mkldnn/IDeepRegistration native/mkldnn/Linear native/mkldnn/MKLDNNConversions
  native/mkldnn/Matmul native/mkldnn/MkldnnTensorMath native/mkldnn/Normalization
  native/mkldnn/OpContext native/mkldnn/Pooling native/mkldnn/Prelu
  native/mkldnn/RegisterMkldnnOpContextClass native/mkldnn/Relu native/mkldnn/SoftMax
  native/mkldnn/TensorFactories native/mkldnn/TensorShape native/mkldnn/UnaryOps native/mkldnn/Utils
  native/transformers/attention native/transformers/transformer native/utils/Factory
  quantized/QTensorImpl)
unity_batch(aten/src/ATen native/mkldnn/ConvPrepack native/mkldnn/MKLDNNCommon quantized/Quantizer)
unity_batch(aten/src/ATen native/xnnpack/Activation native/xnnpack/AveragePooling
  native/xnnpack/ChannelShuffle native/xnnpack/Convolution native/xnnpack/MaxPooling
  native/xnnpack/OpContext native/xnnpack/RegisterOpContextClass nnapi/nnapi_bind
  nnapi/nnapi_register nnapi/nnapi_wrapper vulkan/Context metal/Context)
unity_batch(aten/src/ATen native/xnnpack/Init native/xnnpack/Shim nnapi/nnapi_model_loader)
unity_batch(torch/csrc/jit backends/backend_debug_handler backends/backend_debug_info
  backends/backend_interface backends/backend_resolver codegen/fuser/codegen codegen/fuser/compiler
  codegen/fuser/executor codegen/fuser/fallback codegen/fuser/interface codegen/fuser/kernel_cache
  mobile/compatibility/model_compatibility mobile/compatibility/runtime_compatibility
  mobile/function mobile/interpreter)
unity_batch(torch/csrc/jit backends/backend_detail mobile/import mobile/module mobile/nnc/backend
  mobile/nnc/context mobile/nnc/registry mobile/observer mobile/parse_bytecode
  mobile/parse_operators mobile/prim_ops_registery mobile/promoted_prim_ops mobile/quantization
  mobile/register_ops_common_utils mobile/type_parser mobile/upgrader_mobile
  operator_upgraders/upgraders operator_upgraders/upgraders_entry operator_upgraders/utils
  operator_upgraders/version_map passes/add_if_then_else passes/annotate_warns passes/bailout_graph
  passes/canonicalize passes/canonicalize_graph_fuser_ops passes/clear_profiling
  passes/clear_undefinedness passes/constant_pooling)
unity_batch(torch/csrc/jit/passes common_subexpression_elimination concat_opt constant_propagation
  create_autodiff_subgraphs create_functional_graphs dead_code_elimination decompose_ops
  erase_number_types fold_conv_bn freeze_module frozen_conv_add_relu_fusion
  frozen_graph_optimizations fuse_linear fuse_relu graph_fuser graph_rewrite_helper
  guard_elimination hoist_conv_packed_params inline_fork_wait inliner inplace_check insert_guards
  integer_value_refinement liveness loop_unrolling lower_grad_of lower_tuples metal_rewrite)
unity_batch(torch/csrc/jit/passes device_type_analysis inline_autodiff_subgraphs
  inline_forked_closures lift_closures mkldnn_rewrite normalize_ops pass_manager peephole
  peephole_alias_sensitive peephole_dict_idioms peephole_list_idioms peephole_non_tensor
  quantization/dedup_module_uses quantization/fusion_passes quantization/helper
  quantization/insert_observers quantization/quantization_type quantization/register_packed_params
  refine_tuple_types remove_dropout remove_exceptions remove_expands remove_mutation
  remove_redundant_profiles requires_grad_analysis restore_mutation shape_analysis
  specialize_autogradzero subgraph_rewrite symbolic_shape_cache)
unity_batch(torch/csrc jit/passes/dtype_analysis jit/passes/prepack_folding
  jit/passes/quantization/finalize jit/passes/quantization/insert_quant_dequant
  jit/passes/symbolic_shape_analysis jit/passes/tensorexpr_fuser
  jit/passes/update_differentiable_graph_requires_grad jit/passes/utils/memory_dag
  jit/passes/utils/op_registry jit/passes/utils/optimization_utils jit/passes/utils/subgraph_utils
  jit/passes/value_refinement_utils jit/passes/variadic_ops jit/runtime/static/native_ops
  jit/tensorexpr/bounds_inference jit/tensorexpr/bounds_overlap jit/tensorexpr/expr
  jit/tensorexpr/external_functions_core jit/tensorexpr/external_functions_registry
  jit/tensorexpr/graph_opt jit/tensorexpr/intrinsic_symbols jit/tensorexpr/ir_cloner
  jit/tensorexpr/ir_visitor lazy/backend/lowering_context)
unity_batch(torch/csrc/jit passes/frozen_concat_linear runtime/static/fusion
  runtime/static/generated_ops tensorexpr/block_codegen tensorexpr/codegen tensorexpr/cpp_codegen
  tensorexpr/eval tensorexpr/external_functions_codegen tensorexpr/ir tensorexpr/ir_mutator
  tensorexpr/ir_verifier tensorexpr/llvm_jit tensorexpr/loopnest_randomization tensorexpr/reduction
  tensorexpr/types)
unity_batch(torch/csrc jit/passes/frozen_conv_folding jit/tensorexpr/ir_simplifier
  jit/tensorexpr/llvm_codegen jit/tensorexpr/lowerings jit/tensorexpr/mem_dependency_checker
  jit/tensorexpr/registerizer jit/tensorexpr/unique_name_manager lazy/backend/backend_device
  lazy/backend/backend_interface lazy/core/config lazy/core/debug_util lazy/core/hash
  lazy/core/helpers lazy/core/ir lazy/core/ir_dump_util lazy/core/ir_metadata lazy/core/ir_util
  lazy/core/lazy_graph_executor lazy/core/metrics lazy/core/multi_wait
  lazy/core/ops/arithmetic_ir_ops lazy/core/ops/utils lazy/core/permutation_util lazy/core/shape
  lazy/core/tensor_util)
unity_batch(torch/csrc lazy/core/shape_inference lazy/core/tensor lazy/core/tensor_impl
  lazy/core/thread_pool lazy/core/trie jit/codegen/cuda/interface jit/passes/autocast
  jit/passes/lower_graph jit/passes/remove_inplace_ops jit/passes/utils/check_alias_annotation
  jit/mobile/debug_info lazy/ts_backend/dynamic_ir lazy/ts_backend/config
  lazy/ts_backend/ops/device_data lazy/ts_backend/ops/generic lazy/ts_backend/ts_autograd_functions
  lazy/ts_backend/ts_backend_impl lazy/ts_backend/ts_eager_fallback
  lazy/ts_backend/ts_lowering_context lazy/ts_backend/ts_node jit/mobile/import_data
  jit/mobile/train/export_data jit/mobile/train/random jit/mobile/train/sequential
  jit/mobile/compatibility/backport jit/mobile/compatibility/backport_manager
  jit/codegen/fuser/cpu/fused_kernel distributed/autograd/autograd distributed/autograd/utils)
unity_batch(torch/csrc jit/passes/frozen_linear_transpose distributed/autograd/context/container
  distributed/autograd/context/context distributed/autograd/engine/dist_engine
  distributed/autograd/functions/recvrpc_backward distributed/autograd/functions/sendrpc_backward
  distributed/autograd/rpc_messages/autograd_metadata
  distributed/autograd/rpc_messages/propagate_gradients_req
  distributed/autograd/rpc_messages/propagate_gradients_resp
  distributed/autograd/rpc_messages/cleanup_autograd_context_req
  distributed/autograd/rpc_messages/cleanup_autograd_context_resp
  distributed/autograd/rpc_messages/rpc_with_autograd
  distributed/autograd/rpc_messages/rpc_with_profiling_req
  distributed/autograd/rpc_messages/rpc_with_profiling_resp
  distributed/autograd/rpc_messages/rref_backward_req
  distributed/autograd/rpc_messages/rref_backward_resp distributed/rpc/agent_utils
  distributed/rpc/profiler/server_process_global_profiler distributed/rpc/python_remote_call
  distributed/rpc/request_callback distributed/rpc/request_callback_no_python
  distributed/rpc/rpc_agent distributed/rpc/rref_context distributed/rpc/rref_impl
  distributed/rpc/rref_proto distributed/rpc/script_resp distributed/rpc/tensorpipe_agent
  distributed/rpc/tensorpipe_utils distributed/rpc/testing/faulty_tensorpipe_agent
  distributed/rpc/torchscript_functions distributed/rpc/types distributed/rpc/utils)
unity_batch(torch/csrc jit/passes/frozen_ops_to_mkldnn distributed/rpc/message
  distributed/rpc/profiler/remote_profiler_manager)
unity_batch(torch/csrc/jit passes/vulkan_rewrite runtime/static/memory_planner runtime/static/ops
  runtime/static/passes runtime/static/te_wrapper tensorexpr/ir_printer tensorexpr/loopnest
  tensorexpr/operators/matmul tensorexpr/operators/misc tensorexpr/operators/norm
  tensorexpr/operators/pointwise)
unity_batch(torch/csrc/jit/tensorexpr operators/conv2d operators/reduction operators/softmax tensor)
unity_batch(torch/csrc distributed/rpc/python_call distributed/rpc/python_resp
  distributed/rpc/script_call distributed/rpc/script_remote_call jit/passes/xnnpack_rewrite)
unity_batch(aten/src/ATen functorch/ADInterpreters functorch/BatchRulesActivation
  functorch/BatchedFallback functorch/BatchedTensorImpl functorch/FunctionalizeInterpreter
  functorch/LegacyVmapTransforms functorch/PlumbingHelper functorch/TensorWrapper
  functorch/VmapInterpreter functorch/VmapModeRegistrations native/ao_sparse/library
  native/ao_sparse/quantized/cpu/fbgemm_utils native/ao_sparse/quantized/cpu/qlinear
  native/ao_sparse/quantized/cpu/qlinear_deserialize native/ao_sparse/quantized/cpu/qlinear_dynamic)
unity_batch(aten/src/ATen/functorch BatchRulesFactory Interpreter)
unity_batch(aten/src/ATen functorch/BatchRulesViews functorch/PyTorchOperatorHacks
  native/ao_sparse/quantized/cpu/qlinear_prepack native/ao_sparse/quantized/cpu/qlinear_serialize
  native/ao_sparse/quantized/cpu/qlinear_unpack)
unity_batch(torch/csrc/jit frontend/error_report frontend/strtod frontend/source_range
  api/function_impl api/module api/object frontend/builtin_functions
  frontend/canonicalize_modified_loop frontend/convert_to_ssa frontend/edit_distance
  frontend/inline_loop_condition frontend/ir_emitter frontend/name_mangler frontend/parser
  frontend/schema_matching)
unity_batch(torch/csrc/jit frontend/exit_transforms frontend/script_type_parser
  frontend/sugared_value frontend/versioned_symbols ir/alias_analysis ir/attributes ir/constants
  ir/ir ir/irparser ir/node_hashing ir/scope ir/subgraph_matcher ir/type_hashing jit_log
  jit_opt_limit python/update_graph_executor_opt runtime/argument_spec
  runtime/decomposition_registry runtime/decomposition_registry_util runtime/instruction
  runtime/interpreter/preprocess_graph runtime/jit_exception
  runtime/logging runtime/print_handler runtime/register_ops_utils runtime/script_profile)
unity_batch(torch/csrc jit/runtime/autodiff jit/runtime/interpreter jit/runtime/jit_trace
  jit/runtime/operator jit/runtime/simple_graph_executor_impl jit/runtime/slice_indices_adjust
  jit/runtime/vararg_functions jit/serialization/callstack_debug_info_serialization
  jit/serialization/import jit/serialization/import_export_helpers jit/serialization/import_read
  jit/serialization/import_source jit/serialization/pickle jit/serialization/pickler
  jit/serialization/source_range_serialization jit/serialization/type_name_uniquer
  jit/testing/file_check jit/testing/hooks_for_testing monitor/counters monitor/events
  profiler/kineto_client_interface profiler/kineto_shim profiler/orchestration/observer
  profiler/orchestration/python_tracer)
unity_batch(torch/csrc jit/runtime/graph_executor jit/runtime/profiling_record
  jit/runtime/serialized_shape_function_registry jit/runtime/symbolic_shape_registry_util
  jit/serialization/python_print jit/serialization/unpickler profiler/util
  jit/runtime/register_c10_ops jit/runtime/register_special_ops api/src/jit jit/serialization/onnx
  jit/serialization/export jit/serialization/export_bytecode jit/api/module_save
  distributed/c10d/Backend distributed/c10d/GlooDeviceFactory)
unity_batch(torch/csrc jit/runtime/profiling_graph_executor_impl profiler/collection
  jit/runtime/register_prim_ops distributed/c10d/FileStore distributed/c10d/ParamCommsUtils
  distributed/c10d/PrefixStore distributed/c10d/ProcessGroup distributed/c10d/ProcessGroupMPI
  distributed/c10d/ProcessGroupWrapper distributed/c10d/Store distributed/c10d/TCPStore
  distributed/c10d/Utils distributed/c10d/comm distributed/c10d/debug
  distributed/c10d/default_comm_hooks distributed/c10d/logger distributed/c10d/logging
  distributed/c10d/quantization/quantization distributed/c10d/sequence_num distributed/c10d/Work)
unity_batch(torch/csrc jit/runtime/symbolic_script distributed/c10d/Ops distributed/c10d/socket
  api/src/data/datasets/mnist api/src/data/samplers/distributed api/src/data/samplers/random
  api/src/data/samplers/sequential api/src/data/samplers/stream api/src/enum api/src/imethod
  api/src/serialize api/src/nn/init api/src/nn/module api/src/nn/modules/activation
  api/src/nn/modules/adaptive api/src/nn/modules/batchnorm api/src/nn/modules/instancenorm
  api/src/nn/modules/conv api/src/nn/modules/dropout api/src/nn/modules/distance
  api/src/nn/modules/embedding api/src/nn/modules/fold api/src/nn/modules/linear
  api/src/nn/modules/loss api/src/nn/modules/padding api/src/nn/modules/pixelshuffle
  api/src/nn/modules/pooling api/src/nn/modules/rnn api/src/nn/modules/upsampling
  api/src/nn/modules/transformer)
unity_batch(torch/csrc jit/runtime/symbolic_shape_registry jit/runtime/register_prim_ops_fulljit
  api/src/nn/modules/normalization api/src/nn/modules/container/functional
  api/src/nn/options/activation api/src/nn/options/adaptive api/src/nn/options/batchnorm
  api/src/nn/options/embedding api/src/nn/options/instancenorm api/src/nn/options/normalization
  api/src/nn/options/conv api/src/nn/options/dropout api/src/nn/options/linear
  api/src/nn/options/padding api/src/nn/options/pooling api/src/nn/options/rnn
  api/src/nn/options/vision api/src/nn/options/transformer api/src/optim/adagrad api/src/optim/adam
  api/src/optim/adamw api/src/optim/optimizer api/src/optim/rmsprop api/src/optim/serialize
  api/src/optim/sgd api/src/optim/schedulers/lr_scheduler api/src/optim/schedulers/step_lr
  api/src/serialize/input-archive api/src/serialize/output-archive)
unity_batch(torch/csrc jit/serialization/export_module distributed/c10d/ProcessGroupGloo
  distributed/c10d/reducer distributed/c10d/HashStore api/src/cuda api/src/optim/lbfgs)
unity_batch(build/aten/src/ATen/native/cpu spherical_bessel_j0 scaled_modified_bessel_k1
  scaled_modified_bessel_k0 layer_norm_kernel airy_ai WeightNormKernel Unfold2d StackKernel
  SparseFactories)
unity_batch(build/aten/src/ATen/native/cpu group_norm_kernel TensorCompareKernel RenormKernel
  RangeFactoriesKernel)
unity_batch(build/aten/src/ATen/native/cpu batch_norm_kernel UpSampleMoreKernel UnfoldBackwardKernel
  MaxPooling)
unity_batch(build/aten/src/ATen/native/cpu UpSampleKernel LinearAlgebraKernel)
unity_batch(build/aten/src/ATen/native/cpu SumKernel SortingKernel SoftMaxKernel)
unity_batch(build/aten/src/ATen/native/cpu ScatterGatherKernel PowKernel PointwiseOpsKernel
  FunctionOfAMatrixUtilsKernel)
unity_batch(build/aten/src/ATen/native/cpu PixelShuffleKernel MultinomialKernel MaxUnpoolKernel
  MaxPoolKernel LerpKernel ComplexKernel)
unity_batch(build/aten/src/ATen/native/cpu IndexKernel HistogramKernel GridSamplerKernel)
unity_batch(build/aten/src/ATen/native/cpu DistributionKernels DistanceOpsKernel CrossKernel
  ChannelShuffleKernel)
unity_batch(build/aten/src/ATen/native/cpu FillKernel DepthwiseConvKernel CopyKernel CatKernel
  BlasKernel)
unity_batch(build/aten/src/ATen/native/cpu AdaptiveMaxPoolKernel AdaptiveAvgPoolKernel)
unity_batch(torch/csrc Device DynamicTypes Size autograd/python_cpp_function)
unity_batch(torch/csrc Dtype autograd/python_engine autograd/python_hook
  autograd/python_torch_functions_manual autograd/python_variable_indexing jit/python/pybind_utils
  utils/init utils/throughput_benchmark utils/structseq utils/verbose)
unity_batch(torch/csrc autograd/python_function utils/tensor_apply)
unity_batch(torch/csrc autograd/python_variable utils/invalid_arguments utils/python_dispatch
  utils/tensor_dtypes utils/tensor_layouts utils/tensor_memoryformats utils/tensor_qschemes
  utils/tensor_list utils/tensor_types)
unity_batch(torch/csrc tensor/python_tensor utils/tensor_new utils/disable_torch_function)
unity_batch(torch/csrc DataLoader Exceptions Generator Layout MemoryFormat QScheme python_dimname)
unity_batch(torch/csrc Module StorageMethods StorageSharing autograd/profiler_python
  autograd/python_anomaly_mode autograd/python_saved_variable_hooks
  jit/passes/onnx/eliminate_unused_items)
unity_batch(torch/csrc Storage api/src/python/init autograd/functions/init
  autograd/python_legacy_variable jit/backends/backend_init jit/python/init
  jit/passes/onnx/cast_all_constant_to_floating jit/passes/onnx/deduplicate_initializers)
unity_batch(torch/csrc Stream TypeInfo autograd/init jit/passes/onnx jit/passes/onnx/eval_peephole
  jit/passes/onnx/constant_fold jit/passes/onnx/constant_map jit/passes/onnx/list_model_parameters
  jit/passes/onnx/function_substitution jit/passes/onnx/helper jit/passes/onnx/preprocess_for_onnx
  jit/passes/onnx/prepare_division_for_onnx jit/passes/onnx/naming
  jit/passes/onnx/pattern_conversion/autograd_function_process)
unity_batch(torch/csrc/jit passes/onnx/fixup_onnx_controlflow passes/onnx/peephole
  passes/onnx/scalar_type_analysis passes/onnx/unpack_quantized_weights
  passes/onnx/remove_inplace_ops_for_onnx passes/onnx/function_extraction
  passes/onnx/pattern_conversion/common passes/onnx/pattern_conversion/pattern_encapsulation
  passes/onnx/pattern_conversion/pattern_conversion python/python_custom_class python/python_dict)
unity_batch(torch/csrc jit/passes/onnx/shape_type_inference jit/passes/onnx/onnx_log
  jit/python/python_interpreter jit/python/script_init jit/frontend/concrete_module_type
  jit/frontend/tree_views multiprocessing/init)
unity_batch(torch/csrc jit/python/python_arg_flatten jit/python/python_list
  jit/python/python_tree_views jit/runtime/static/init monitor/python_init onnx/init serialization
  lazy/python/init lazy/python/python_util distributed/c10d/python_comm_hook
  distributed/autograd/init distributed/rpc/py_rref distributed/rpc/python_rpc_handler
  distributed/rpc/request_callback_impl distributed/rpc/unpickled_python_call
  distributed/rpc/unpickled_python_remote_call jit/runtime/register_distributed_ops)
unity_batch(torch/csrc jit/python/python_ir jit/python/python_tracer jit/python/python_sugared_value
  jit/tensorexpr/tensorexpr_init profiler/python/init)
unity_batch(torch/csrc utils distributed/rpc/python_functions)
unity_batch(c10/core Allocator AutogradState CPUAllocator CopyBytes DefaultDtype Device DeviceType
  DispatchKey DispatchKeySet GeneratorImpl GradMode InferenceMode SafePyObject Scalar Storage
  StorageImpl Stream SymFloat SymIntArrayRef TensorImpl TensorOptions UndefinedTensorImpl
  WrapDimMinimal impl/DeviceGuardImplInterface)
unity_batch(c10/core SymInt impl/GPUTrace impl/LocalDispatchKeySet impl/PyInterpreter
  impl/PythonDispatcherTLS impl/SizesAndStrides impl/TorchDispatchModeTLS impl/alloc_cpu
  thread_pool)
unity_batch(c10/mobile CPUCachingAllocator CPUProfilingAllocator)
unity_batch(c10/util Backtrace C++17 DeadlockDetection Exception Half LeftRight Logging
  MathConstants Metaprogramming Optional SmallVector StringUtil ThreadLocalDebugInfo TypeCast
  TypeList TypeTraits Type_demangle Type_no_demangle Unicode UniqueVoidPtr complex_math)
unity_batch(c10/util flags_use_gflags flags_use_no_gflags int128 intrusive_ptr numa signal_handler
  typeid)
