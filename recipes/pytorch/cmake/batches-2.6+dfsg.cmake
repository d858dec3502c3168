# The batches of PyTorch 2.6 and of the libraries that Debian's archives give it.
include("${CMAKE_CURRENT_LIST_DIR}/batches-2.6.cmake")

unity_batch(third_party/protobuf/src/google/protobuf any_lite arena arenastring arenaz_sampler
  extension_set generated_enum_util generated_message_tctable_lite generated_message_util
  implicit_weak_message inlined_string_field io/coded_stream io/io_win32 io/strtod
  io/zero_copy_stream io/zero_copy_stream_impl io/zero_copy_stream_impl_lite map message_lite
  parse_context repeated_field repeated_ptr_field stubs/bytestream stubs/int128 stubs/status
  stubs/statusor stubs/stringpiece stubs/stringprintf stubs/structurally_valid stubs/strutil
  stubs/time wire_format_lite)
unity_batch(third_party/protobuf/src/google/protobuf stubs/common any compiler/importer
  compiler/parser descriptor dynamic_message generated_message_bases generated_message_tctable_full
  io/gzip_stream io/printer io/tokenizer map_field reflection_ops service)
unity_batch(third_party/protobuf/src/google/protobuf descriptor_database extension_set_heavy message
  stubs/substitute text_format unknown_field_set util/delimited_message_util util/field_comparator
  util/field_mask_util util/internal/datapiece util/internal/error_listener
  util/internal/field_mask_utility util/internal/json_escaping util/internal/json_objectwriter
  util/internal/object_writer util/internal/proto_writer util/internal/type_info
  util/internal/utility util/json_util util/time_util)
unity_batch(third_party/protobuf/src/google/protobuf util/internal/default_value_objectwriter
  util/internal/json_stream_parser util/internal/protostream_objectwriter util/type_resolver_util
  wire_format)
unity_batch(third_party/protobuf/src/google/protobuf/compiler code_generator command_line_interface
  cpp/enum cpp/enum_field cpp/extension cpp/field cpp/file cpp/generator cpp/map_field
  cpp/padding_optimizer cpp/primitive_field cpp/service cpp/string_field plugin subprocess
  zip_writer)
unity_batch(third_party/protobuf/src/google/protobuf/compiler/cpp helpers message message_field
  parse_function_generator)
unity_batch(third_party/gloo/gloo algorithm allgather allgatherv allreduce alltoall alltoallv
  barrier broadcast context gather gatherv reduce scatter types common/logging common/utils
  common/linux rendezvous/file_store rendezvous/hash_store rendezvous/prefix_store rendezvous/store
  transport/address transport/buffer transport/context transport/device transport/pair
  transport/unbound_buffer transport/tcp/address transport/tcp/buffer transport/tcp/context
  transport/tcp/device transport/tcp/error)
unity_batch(third_party/gloo/gloo allreduce_local rendezvous/context transport/tcp/listener
  transport/tcp/pair transport/tcp/socket transport/tcp/unbound_buffer)
unity_batch(third_party/onnx/onnx checker common/assertions common/interned_strings
  common/ir_pb_converter common/model_helpers common/path common/status defs/attr_proto_util
  defs/controlflow/defs defs/controlflow/utils defs/data_type_utils defs/function
  defs/generator/defs defs/generator/utils defs/image/defs defs/logical/defs defs/logical/old
  defs/math/defs defs/math/old defs/math/utils defs/object_detection/defs defs/object_detection/old
  defs/optional/defs defs/optional/old defs/parser)
unity_batch(third_party/onnx/onnx defs/controlflow/old defs/generator/old defs/nn/defs defs/printer
  defs/quantization/defs defs/quantization/old defs/reduction/defs defs/reduction/old
  defs/reduction/utils defs/rnn/defs defs/rnn/old defs/sequence/defs defs/shape_inference
  defs/tensor/utils defs/tensor_util defs/text/defs defs/traditionalml/defs defs/traditionalml/old
  version_converter/convert)
unity_batch(third_party/onnx/onnx defs/tensor/defs defs/training/defs inliner/inliner
  shape_inference/implementation version_converter/helper)
unity_batch(third_party/kineto/libkineto/src
  AbstractConfig CuptiActivityProfiler ActivityProfilerController ActivityProfilerProxy ActivityType
  Config ConfigLoader CuptiActivityApi DaemonConfigLoader Demangle DeviceProperties DeviceUtil
  GenericTraceActivity IpcFabricConfigClient Logger LoggingAPI init output_csv)
unity_batch(third_party/kineto/libkineto/src
  ILoggerObserver output_json)
