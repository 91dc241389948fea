# For scripts/check-windows, which sets CXX and OUT, and writes the options to $(OUT)/options.
objects := $(patsubst %.cpp,$(OUT)/%.o,$(wildcard src/*.cpp src/*/*.cpp))
compile = mkdir -p $(@D) && $(CXX) @$(OUT)/options -std=c++20 -O0 -pipe -Wa,-mbig-obj $(CXXFLAGS) -MMD -MP -o $@

$(OUT)/objects: $(objects) FORCE
	printf '%s\n' $(objects) >$@

$(OUT)/precompiled.h.gch: packaging/windows/precompiled.h $(OUT)/options
	cp $< $(OUT) && $(compile) -x c++-header $<

$(OUT)/%.o: %.cpp $(OUT)/precompiled.h.gch
	$(compile) -Winvalid-pch -include $(OUT)/precompiled.h -c $<

FORCE:

-include $(objects:.o=.d)
