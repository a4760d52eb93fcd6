// Stands in for the libcudnn_ops of cuDNN 9.1.2.
extern "C" const int cudnn_ops_infer_version = 0x090102;
