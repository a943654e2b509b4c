// A plugin that keeps clang-tidy to the file that it lints and the project's headers. Left alone,
// it loads and walks every declaration of every imported module, which takes ten times as long.

#include <memory>
#include <string>
#include <vector>

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

namespace {

class OwnDeclarations : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> own;
    for (clang::Decl* const declaration : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation at = declaration->getLocation();
      if (at.isValid() && !declaration->isFromASTFile() &&
          !context.getSourceManager().isInSystemHeader(at)) {
        own.push_back(declaration);
      }
    }
    context.setTraversalScope(own);
  }
};

class TidyScope : public clang::PluginASTAction {
 public:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<OwnDeclarations>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<TidyScope> kPlugin("tidy-scope", "Skips imported code");

}  // namespace
