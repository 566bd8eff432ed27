// The cuda back end's cuBLAS is the real one.
#pragma once

#include <cublas_v2.h>
