// What GLES tests share.
export module weft.tests.gles.support;

export import weft.gles.context;

export namespace weft::gles {

// One context for the whole test program, which stops if there is no driver. After the last test,
// every shader that it compiled must also pass glslang, since drivers accept some invalid GLSL. On
// a machine without glslang, WEFT_GLSLANG=none leaves that out and says so.
const Context& TestContext();

}  // namespace weft::gles
