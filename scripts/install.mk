# Installing and packaging. The top-level Makefile includes this.

PREFIX ?= /usr/local
# Exported, so that a path with spaces or quotes stays one word.
install uninstall: export ROOT = $(DESTDIR)$(PREFIX)

.PHONY: install uninstall dist deb

install: $(PRODUCT)
	scripts/install-files install $(BUILD) $(VERSION)

uninstall:
	scripts/install-files uninstall $(BUILD) $(VERSION)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=umshim-$(VERSION)/ -o $(BUILD)/umshim-$(VERSION).tar.gz HEAD

deb: $(PRODUCT)
	scripts/make-deb $(BUILD) $(VERSION) $$($(CC) -dumpmachine)
