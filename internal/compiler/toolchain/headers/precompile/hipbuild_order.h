// A precompiled header yields the functions that every source defines by the alphabet, unless an
// earlier declaration names them. These host variables put those of clang's wrapper first again.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
decltype(__cxa_pure_virtual) *__hipbuild_first_function;
decltype(__cxa_deleted_virtual) *__hipbuild_second_function;
#pragma clang diagnostic pop
